const NONE: readonly never[] = [];

/** An array that was pushed to keeps room for 16 more, which adds up to megabytes over thousands of Services. */
export function compact<T>(list: readonly T[]): readonly T[] {
  return list.length === 0 ? NONE : list.slice();
}
