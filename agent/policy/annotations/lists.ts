// The forgiving list syntax that the port annotations share: JSON, YAML flow style or plain text.

import { MAX_ITEMS } from '../../model/limits.ts';
import { groupBy } from '../../util/collections.ts';
import { quote, trimWhere } from '../../util/text.ts';
import type { Flaws, Parsed } from './flaws.ts';

const MAX_NAMES_LISTED = 20;
const WRAPPING = /[\s"'“”‘’{}[\]]/;

export interface ListItem {
  /** As typed, for messages. */
  readonly text: string;
  /** Without quotes and brackets at its ends. */
  readonly bare: string;
}

export function splitItems(text: string, flaws: Flaws): ListItem[] {
  const items: ListItem[] = [];
  for (const part of text.split(/[,\n]/)) {
    const bare = unwrap(part);
    if (bare === '') continue;
    if (items.length === MAX_ITEMS) {
      flaws.error(`entries after the first ${MAX_ITEMS} are ignored`, 'shorten the list');
      break;
    }
    items.push({ text: part.trim(), bare });
  }
  return items;
}

export function unwrap(text: string): string {
  return trimWhere(text, WRAPPING);
}

/** Finds ports by name or, failing that, by number. A number can stand for a TCP and a UDP port at once. */
export class PortNames<T extends { readonly name: string }> {
  readonly #byName: Map<string, readonly T[]>;
  readonly #byNumber: Map<string, readonly T[]>;
  /** The valid keys, for messages. */
  readonly valid: string;

  constructor(ports: readonly T[], numberOf: (port: T) => number) {
    this.#byName = groupBy(ports, ({ name }) => name);
    this.#byName.delete('');
    this.#byNumber = groupBy(ports, (port) => `${numberOf(port)}`);
    const listed = ports
      .slice(0, MAX_NAMES_LISTED)
      .map((port) => (port.name === '' ? `${numberOf(port)}` : `${port.name} (${numberOf(port)})`));
    this.valid = `${listed.join(', ') || 'none'}${ports.length > MAX_NAMES_LISTED ? ', …' : ''}`;
  }

  find(key: string): readonly T[] {
    return this.#byName.get(key) ?? this.#byNumber.get(key) ?? [];
  }
}

/** A list that limits something. One bad item voids it all, since leaving the item out could widen it. */
export function parseStrictList<T>(
  text: string,
  parseItem: (bare: string) => T | undefined,
  words: { readonly item: string; readonly consequence: string; readonly fix: string },
  maxItems = MAX_ITEMS,
): Parsed<readonly T[] | 'malformed'> {
  const refuse = (cause: string): Parsed<'malformed'> => ({
    value: 'malformed',
    flaws: [{ severity: 'error', cause: `${cause}, so ${words.consequence}`, fix: words.fix }],
  });
  const items = text.split(/[,\n]/).map(unwrap).filter(Boolean);
  if (items.length === 0) return refuse('the value is empty');
  if (items.length > maxItems) return refuse(`it has more than ${maxItems} items`);
  const value: T[] = [];
  for (const item of items) {
    const parsed = parseItem(item);
    if (parsed === undefined) return refuse(`${quote(item)} is not ${words.item}`);
    value.push(parsed);
  }
  return { value, flaws: [] };
}
