// The numbers by which the kernel refers to backends and owners.
import { describeOwner, type Owner } from '../../model/objects.ts';
import { jump, type NftVerdict } from './element.ts';
import { ownerChain, TAGS } from './rules/labels.ts';

/** One owner in 29 has the tag of any other. When a port passes between two such, only the sweep ends its flows. */
export function ownerVerdict(owner: Owner): NftVerdict {
  return jump(ownerChain(TAGS.firstOwner + (fnv1a(describeOwner(owner)) % (TAGS.lastOwner - TAGS.firstOwner + 1))));
}

/**
 * Orders `items` so that as many as possible keep their place in `before`. Newcomers fill the gaps, then
 * the last ones move up: any one change edits one or two elements, however many backends there are.
 */
export function keepPlaces<T>(before: readonly string[], items: readonly T[], nameOf: (item: T) => string): T[] {
  const unplaced = new Map(items.map((item) => [nameOf(item), item]));
  const kept = before.slice(0, unplaced.size).map((name) => {
    const item = unplaced.get(name);
    unplaced.delete(name);
    return item;
  });
  const rest = unplaced.values();
  return [...kept.flatMap((item) => item ?? rest.next().value ?? []), ...rest];
}

/** Numbers hashed from names, so that the kernel's affinity elements mean the same to a restarted agent. */
export class StableNumbers {
  readonly #mask: number;
  readonly #taken = new Set<number>();

  constructor(bits: number) {
    this.#mask = 2 ** bits - 1;
  }

  /** Never 0 or all ones, which nft prints as words. */
  take(name: string): number {
    let number = fnv1a(name) & this.#mask;
    while (number === 0 || number === this.#mask || this.#taken.has(number)) number = (number + 1) & this.#mask;
    this.#taken.add(number);
    return number;
  }

  release(number: number): void {
    this.#taken.delete(number);
  }
}

function fnv1a(text: string): number {
  let hash = 0x811c9dc5;
  for (let index = 0; index < text.length; index++) hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193);
  return hash >>> 0;
}
