import { isMapping } from './json.ts';

/** Equal as JSON: a field that is `undefined` counts as missing, so a record equals its copy from the snapshot. */
export function sameData(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => sameData(item, b[index]));
  if (!isMapping(a) || !isMapping(b)) return false;
  for (const key in a) if (!sameData(a[key], b[key])) return false;
  for (const key in b) if (a[key] === undefined && b[key] !== undefined) return false;
  return true;
}

/** The earlier value where it is equal, so that `!==` finds a change. */
export function unlessSame<T>(value: T, earlier: T | undefined): T {
  return earlier !== undefined && sameData(value, earlier) ? earlier : value;
}
