// What the rules remember of a flow. A conntrack label belongs to the flow and steers no routing, so unlike a mark
// it cannot disturb a VPN or a QoS rule. Its bits can be set, and never cleared.

import type { RuleSettings } from '../../../model/settings.ts';

/** The first five bits hold a tag: why the flow concerns us. A flow without one is not ours. */
const TAG = 0b11111;
export const TAGS = {
  /** Left to a host process. */
  released: 1,
  /** Let through the guard without a claim. */
  passed: 2,
  /** The others stand for the owner that it was forwarded for, by a hash. */
  firstOwner: 3,
  lastOwner: TAG,
} as const;

export const FLAGS = {
  masquerade: 1 << 5,
  /** Its first packet chose a backend, in fields that must be given back. */
  borrowed: 1 << 6,
  /** Its replies leave by a link that no grant names. */
  asymmetric: 1 << 7,
} as const;

/** Phrases for the bits that start at `--label-bit`. */
export class Labels {
  readonly #first: number;

  constructor({ labelBit }: RuleSettings) {
    this.#first = labelBit;
  }

  get isOurs(): string {
    return this.has(TAG | FLAGS.borrowed);
  }

  set(value: number): string {
    return `ct label set ${this.#bits(value).join(' | ')}`;
  }

  /** Any of these bits. */
  has(value: number): string {
    return `ct label ${this.#bits(value).join(',')}`;
  }

  isTagged(tag: number): string {
    return `ct label & (${this.#bits(TAG).join(' | ')}) == ${this.#bits(tag).join(' | ')}`;
  }

  #bits(value: number): number[] {
    return [...value.toString(2)].reverse().flatMap((digit, index) => (digit === '1' ? this.#first + index : []));
  }
}

export function ownerChain(tag: number): string {
  return `owner_${tag}`;
}

/** Each tags a new flow, and accepts a live one that has its tag. A flow of the port's previous owner returns. */
export function ownerChains(labels: Labels): { name: string; rules: string[] }[] {
  return Array.from({ length: TAGS.lastOwner - TAGS.firstOwner + 1 }, (_, index) => {
    const tag = TAGS.firstOwner + index;
    const rules = [`ct status ! confirmed ${labels.set(tag)} return`, `${labels.isTagged(tag)} accept`];
    return { name: ownerChain(tag), rules };
  });
}
