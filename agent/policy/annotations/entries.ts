// The forgiving list syntax that the port annotations share: JSON, YAML flow style or plain text.
import type { Flaws } from './flaws.ts';

export const MAX_ENTRIES = 1000;
const MAX_NAMES_LISTED = 20;
const WRAPPING = /[\s"'“”‘’{}[\]]/;

export interface ListItem {
  /** As typed, for messages. */
  readonly text: string;
  /** Without quotes and brackets at its ends. */
  readonly bare: string;
}

export function splitEntries(text: string, flaws: Flaws): ListItem[] {
  const entries: ListItem[] = [];
  for (const part of text.split(/[,\n]/)) {
    const bare = unwrap(part);
    if (bare === '') continue;
    if (entries.length === MAX_ENTRIES) {
      flaws.error(`entries after the first ${MAX_ENTRIES} are ignored`, 'shorten the list');
      break;
    }
    entries.push({ text: part.trim(), bare });
  }
  return entries;
}

/** A loop, because a regular expression anchored at the end takes quadratic time. */
export function unwrap(text: string): string {
  let start = 0;
  let end = text.length;
  while (start < end && WRAPPING.test(text.charAt(start))) start++;
  while (start < end && WRAPPING.test(text.charAt(end - 1))) end--;
  return text.slice(start, end);
}

/** Finds ports by name or, failing that, by number. A number can stand for a TCP and a UDP port at once. */
export class PortNames<T extends { readonly name: string }> {
  readonly #byName = new Map<string, T[]>();
  readonly #byNumber = new Map<string, T[]>();
  /** The valid keys, for messages. */
  readonly valid: string;

  constructor(ports: readonly T[], numberOf: (port: T) => number) {
    const add = (index: Map<string, T[]>, key: string, port: T): unknown =>
      index.get(key)?.push(port) ?? index.set(key, [port]);
    for (const port of ports) {
      if (port.name !== '') add(this.#byName, port.name, port);
      add(this.#byNumber, `${numberOf(port)}`, port);
    }
    const listed = ports
      .slice(0, MAX_NAMES_LISTED)
      .map((port) => (port.name === '' ? `${numberOf(port)}` : `${port.name} (${numberOf(port)})`));
    this.valid = `${listed.join(', ') || 'none'}${ports.length > MAX_NAMES_LISTED ? ', …' : ''}`;
  }

  find(key: string): readonly T[] {
    return this.#byName.get(key) ?? this.#byNumber.get(key) ?? [];
  }
}
