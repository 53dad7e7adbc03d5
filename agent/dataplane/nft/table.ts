// The table in the kernel: load it whole, edit it by difference, and compare it with what it should be.
import { createHash } from 'node:crypto';
import { FAMILIES } from '../../model/addresses.ts';
import { run, ToolError } from '../../util/exec.ts';
import { program } from '../render/program.ts';
import type { Chain, ProgramSettings } from '../render/rules/phrases.ts';
import {
  ALL_PROTOCOLS,
  ATTEMPTS,
  BY_FAMILY,
  EXTRA_CHAINS,
  GUARD,
  markText,
  type NftSet,
  SETS,
  STAMP,
  TABLE_NAME,
  VOLATILE,
} from '../render/schema.ts';
import type { Delta, Tracker } from '../render/tracker.ts';
import {
  chainsText,
  DELETE_TABLE,
  deltaCommands,
  elementText,
  extraChain,
  guardCommands,
  tableText,
} from '../render/transaction.ts';
import { type Listing, parseListing } from './listing.ts';
import { applyJson, applyText, timeoutFor } from './nft.ts';

const LIST_TABLE = `list table ${TABLE_NAME}`;
/**
 * nft 1.0.6 fetches every element even for a terse `list table` (netfilter bug 1735), unless the same call has a
 * terse `list ruleset`. That is for a family that is all but unused, and `parseListing` passes over its tables.
 */
const LIST_WITHOUT_ELEMENTS = ['-t', `list ruleset arp; ${LIST_TABLE}`];

export interface Drift {
  readonly kind: 'table' | 'chain' | 'element';
  readonly detail: string;
}

export class Table {
  /** Equal for two agents only if they would write the same rules and decide alike, in the same boot. */
  readonly stamp: number;
  readonly #chains: readonly Chain[];
  readonly #tracker: Tracker;
  /** nft prints a rule in its own words, so an edit shows only against an earlier listing. */
  readonly #printed = new Map<string, string>();
  #bytes = 0;

  constructor(settings: ProgramSettings, tracker: Tracker, identity: string) {
    this.#chains = program(settings);
    this.#tracker = tracker;
    this.stamp = createHash('sha256')
      .update(tableText(this.#chains, () => []) + identity)
      .digest()
      .readUInt32BE();
  }

  /** Replaces whatever is there, atomically. Flows go on, and clients keep their backends. Returns the element count. */
  async load(guardSeconds: number): Promise<number> {
    const fixed = new Map<NftSet, readonly string[]>([
      [STAMP, [markText(this.stamp)]],
      [GUARD, guardSeconds > 0 ? ALL_PROTOCOLS.map((protocol) => `${protocol} timeout ${guardSeconds}s`) : []],
      [ATTEMPTS.decision, ALL_PROTOCOLS.map(String)],
      [ATTEMPTS.guard, ALL_PROTOCOLS.map(String)],
    ]);
    for (const family of FAMILIES) {
      const { affinity, groupTimeouts } = BY_FAMILY[family];
      if (this.#tracker.sizeOf(groupTimeouts) > 0) fixed.set(affinity, await survivors(affinity));
    }
    const text = tableText(this.#allChains(), (set) => fixed.get(set) ?? this.#tracker.all(set).map(elementText));
    this.#bytes = text.length;
    await applyText(text);
    return SETS.reduce((count, set) => count + this.#tracker.sizeOf(set), 0);
  }

  /** One transaction, which also sets the guard if `guardSeconds` is given. */
  async edit(delta: Delta, guardSeconds: number | undefined): Promise<void> {
    const chains = delta.added.filter(({ set }) => set === EXTRA_CHAINS).map(extraChain);
    if (chains.length > 0) await applyText(chainsText(chains));
    await applyJson([...deltaCommands(delta), ...(guardSeconds === undefined ? [] : guardCommands(guardSeconds))]);
  }

  /** Listing elements is slow, so the frequent check leaves them out. */
  async compare(depth: 'chains' | 'fixed chains' | 'elements', signal?: AbortSignal): Promise<Drift | undefined> {
    const args = ['-nn', ...(depth === 'elements' ? [LIST_TABLE] : LIST_WITHOUT_ELEMENTS)];
    const text = await run('nft', args, { signal, timeoutMs: timeoutFor(this.#bytes) }).catch(unlessMissing);
    if (text === undefined) return { kind: 'table', detail: 'the table is gone' };
    const listing = parseListing(text);
    if (listing.dormant) return { kind: 'table', detail: 'the table is dormant' };
    const chain = this.#differingChain(listing, depth === 'fixed chains');
    if (chain !== undefined) return { kind: 'chain', detail: `chain ${chain} was changed` };
    const set = depth === 'elements' ? SETS.find((set) => this.#differs(set, listing)) : undefined;
    return set && { kind: 'element', detail: `the elements of ${set.name} were changed` };
  }

  #allChains(): Chain[] {
    return [...this.#chains, ...this.#tracker.all(EXTRA_CHAINS).map(extraChain)];
  }

  #differingChain({ chains }: Listing, fixedOnly: boolean): string | undefined {
    const expected = fixedOnly ? this.#chains : this.#allChains();
    for (const { name, hook, rules } of expected) {
      const lines = chains.get(name) ?? [];
      if (lines.length !== rules.length + (hook ? 1 : 0) || (hook && !lines[0]?.endsWith('policy accept;')))
        return name;
      const earlier = this.#printed.get(name);
      // Forgotten on a mismatch, in case it was the earlier listing that had been tampered with.
      if (earlier !== undefined && earlier !== lines.join('\n') && this.#printed.delete(name)) return name;
      this.#printed.set(name, lines.join('\n'));
    }
    return fixedOnly ? undefined : [...chains.keys()].find((name) => !expected.some((chain) => chain.name === name));
  }

  #differs(set: NftSet, { elements }: Listing): boolean {
    if (set === STAMP || VOLATILE.has(set)) return false;
    const found = new Set(elements.get(set.name));
    const wanted = this.#tracker.all(set);
    return found.size !== wanted.length || wanted.some((element) => !found.has(elementText(element)));
  }
}

export function removeTable(): Promise<void> {
  return applyText(DELETE_TABLE);
}

export function setGuard(seconds: number): Promise<void> {
  return applyJson(guardCommands(seconds));
}

/** The entries of an affinity map that fit ours, with the time that they have left. */
async function survivors(map: NftSet): Promise<string[]> {
  const text = await run('nft', ['-nn', 'list', 'map', ...TABLE_NAME.split(' '), map.name]).catch(unlessMissing);
  const entry = /^([\d.]+ \. 0x[\da-f]{8}|[\da-f]+:[\da-f]+) timeout \w+ expires (?!0s)\w+ : [\da-f]+:[\da-f]+$/;
  return (parseListing(text ?? '').elements.get(map.name) ?? []).filter((line) => entry.test(line));
}

function unlessMissing(error: unknown): undefined {
  if (error instanceof ToolError && error.stderr.includes('No such file or directory')) return undefined;
  throw error;
}
