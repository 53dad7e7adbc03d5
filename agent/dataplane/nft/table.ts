// The table in the kernel: load it whole, edit it by difference, and compare it with what it should be.
import { createHash } from 'node:crypto';
import { FAMILIES } from '../../model/addresses.ts';
import type { Desired, Sync } from '../../model/enforced.ts';
import { onePort } from '../../model/ports.ts';
import type { ChangedPort } from '../conntrack/changed-ports.ts';
import { program } from '../render/program.ts';
import type { Chain, ProgramSettings } from '../render/rules/phrases.ts';
import { Ruleset } from '../render/ruleset.ts';
import {
  ALL_PROTOCOLS,
  ATTEMPTS,
  BY_FAMILY,
  CLOSED,
  type Element,
  EXTRA_CHAINS,
  GUARD,
  markText,
  type NftSet,
  protocolOf,
  SETS,
  STAMP,
  TABLE_NAME,
  VOLATILE,
} from '../render/schema.ts';
import type { Delta } from '../render/tracker.ts';
import {
  chainsText,
  DELETE_TABLE,
  deltaCommands,
  elementText,
  extraChain,
  guardCommands,
  tableText,
} from '../render/transaction.ts';
import type { Listing } from './listing.ts';
import type { Nft } from './nft.ts';

const LIST_TABLE = `list table ${TABLE_NAME}`;
/**
 * nft 1.0.6 fetches every element even for a terse `list table` (netfilter bug 1735), unless the same call has a
 * terse `list ruleset`. That is for a family that is all but unused, and `parseListing` passes over its tables.
 */
const LIST_WITHOUT_ELEMENTS = ['-t', `list ruleset arp; ${LIST_TABLE}`];

/** How much of the table a check reads. `fixed chains` leaves out those that come and go with the elements. */
export type Depth = 'stamp' | 'fixed chains' | 'chains' | 'elements';

export interface Drift {
  readonly kind: 'table' | 'chain' | 'element';
  readonly detail: string;
}

const GONE: Drift = { kind: 'table', detail: 'the table is gone' };

export class Table {
  /** Equal for two agents only if they would write the same rules and decide alike, in the same boot. */
  readonly stamp: number;
  readonly settings: ProgramSettings;
  readonly ruleset: Ruleset;
  readonly #chains: readonly Chain[];
  readonly #nft: Nft;
  /** nft prints a rule in its own words, so an edit shows only against an earlier listing. */
  readonly #printed = new Map<string, string>();
  #bytes = 0;

  constructor(nft: Nft, settings: ProgramSettings, identity: string) {
    this.#chains = program(settings);
    this.#nft = nft;
    this.settings = settings;
    this.ruleset = new Ruleset(settings);
    this.stamp = createHash('sha256')
      .update(tableText(this.#chains, () => []) + identity)
      .digest()
      .readUInt32BE();
  }

  /** Returns the elements that differ from the last update's, if any do. */
  update(desired: Desired): Delta | undefined {
    this.ruleset.update(desired);
    const delta = this.ruleset.tracker.take();
    return delta.added.length + delta.deleted.length > 0 ? delta : undefined;
  }

  /** Replaces whatever is there, atomically. Flows go on, and clients keep their backends. */
  async load(guardSeconds: number): Promise<Sync> {
    const fixed = new Map<NftSet, readonly string[]>([
      [STAMP, [markText(this.stamp)]],
      [GUARD, guardSeconds > 0 ? ALL_PROTOCOLS.map((protocol) => `${protocol} timeout ${guardSeconds}s`) : []],
      [ATTEMPTS.decision, ALL_PROTOCOLS.map(String)],
      [ATTEMPTS.guard, ALL_PROTOCOLS.map(String)],
    ]);
    for (const family of FAMILIES) {
      const { affinity, groupTimeouts } = BY_FAMILY[family];
      if (this.ruleset.tracker.sizeOf(groupTimeouts) > 0) fixed.set(affinity, await survivors(this.#nft, affinity));
    }
    const text = tableText(
      this.#allChains(),
      (set) => fixed.get(set) ?? this.ruleset.tracker.all(set).map(elementText),
    );
    this.#bytes = text.length;
    await this.#nft.apply(text);
    return {
      kind: 'full',
      added: SETS.reduce((count, set) => count + this.ruleset.tracker.sizeOf(set), 0),
      deleted: 0,
    };
  }

  /** One transaction, which also sets the guard if `guardSeconds` is given. */
  async edit(delta: Delta, guardSeconds: number | undefined): Promise<Sync> {
    const chains = delta.added.filter(({ set }) => set === EXTRA_CHAINS).map(extraChain);
    if (chains.length > 0) await this.#nft.apply(chainsText(chains));
    await this.#nft.applyJson([
      ...deltaCommands(delta),
      ...(guardSeconds === undefined ? [] : guardCommands(guardSeconds)),
    ]);
    const count = (elements: readonly Element[]): number => elements.filter(({ set }) => set !== EXTRA_CHAINS).length;
    return { kind: 'incremental', added: count(delta.added), deleted: count(delta.deleted) };
  }

  /** Whether the kernel has a table with these fixed rules, whoever wrote it. */
  async isIntact(): Promise<boolean> {
    return ((await this.compare('stamp')) ?? (await this.compare('fixed chains'))) === undefined;
  }

  async compare(depth: Depth, signal?: AbortSignal): Promise<Drift | undefined> {
    if (depth === 'stamp') return (await readStamp(this.#nft)) === this.stamp ? undefined : GONE;
    const args = depth === 'elements' ? [LIST_TABLE] : LIST_WITHOUT_ELEMENTS;
    const listing = await this.#nft.list(args, this.#bytes, signal);
    if (listing === undefined) return GONE;
    if (listing.dormant) return { kind: 'table', detail: 'the table is dormant' };
    const chain = this.#differingChain(listing, depth === 'fixed chains');
    if (chain !== undefined) return { kind: 'chain', detail: `chain ${chain} was changed` };
    const set = depth === 'elements' ? SETS.find((set) => this.#differs(set, listing)) : undefined;
    return set && { kind: 'element', detail: `the elements of ${set.name} were changed` };
  }

  #allChains(): Chain[] {
    return [...this.#chains, ...this.ruleset.tracker.all(EXTRA_CHAINS).map(extraChain)];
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
    const wanted = this.ruleset.tracker.all(set);
    return found.size !== wanted.length || wanted.some((element) => !found.has(elementText(element)));
  }
}

export function removeTable(nft: Nft): Promise<void> {
  return nft.apply(DELETE_TABLE);
}

export function setGuard(nft: Nft, seconds: number): Promise<void> {
  return nft.applyJson(guardCommands(seconds));
}

export async function isGuardUp(nft: Nft): Promise<boolean> {
  return Boolean((await nft.read(GUARD))?.length);
}

/** Missing when there is no table. */
export async function readStamp(nft: Nft): Promise<number | undefined> {
  const elements = await nft.read(STAMP);
  return elements && Number(elements[0]?.key[0]);
}

/** Where refused flows outlive the table. It asks the kernel, since another agent may have closed the ports. */
export async function closedPorts(nft: Nft): Promise<ChangedPort[]> {
  return ((await nft.read(CLOSED)) ?? []).flatMap(({ key }): ChangedPort[] => {
    const protocol = protocolOf(key[0]);
    return protocol && protocol !== 'tcp' ? [{ ports: onePort(protocol, Number(key[1])), cause: 'released' }] : [];
  });
}

/** The elements of an affinity map that fit ours, with the time that they have left. */
async function survivors(nft: Nft, map: NftSet): Promise<string[]> {
  const listing = await nft.list([`list map ${TABLE_NAME} ${map.name}`]);
  const fits = /^([\d.]+ \. 0x[\da-f]{8}|[\da-f]+:[\da-f]+) timeout \w+ expires (?!0s)\w+ : [\da-f]+:[\da-f]+$/;
  return (listing?.elements.get(map.name) ?? []).filter((line) => fits.test(line));
}
