// Writes the table: loads it whole, or edits it by difference.
import { createHash } from 'node:crypto';
import type { Desired, Sync } from '../../model/enforced.ts';
import { ToolError } from '../../util/exec.ts';
import { type Element, elementText, markText, type NftSet } from '../render/element.ts';
import { program } from '../render/program.ts';
import { ADMISSIONS, revokesAdmissions } from '../render/rules/admissions.ts';
import { REPLY_CHAIN } from '../render/rules/cutting.ts';
import type { Chain, ProgramSettings } from '../render/rules/phrases.ts';
import { Ruleset } from '../render/ruleset.ts';
import { ALL_PROTOCOLS, ATTEMPTS, EXTRA_CHAINS, GUARD, SETS, STAMP } from '../render/schema.ts';
import type { Delta } from '../render/tracker.ts';
import {
  chainsText,
  DELETE_TABLE,
  deltaCommands,
  extraChain,
  flush,
  guardCommands,
  tableText,
} from '../render/transaction.ts';
import { emptyingText } from './emptying.ts';
import { holderText, refuseOtherHolder } from './holder.ts';
import type { Nft } from './nft.ts';

export class Table {
  /** Equal for two agents only if they would write the same rules and decide alike, in the same boot. */
  readonly stamp: number;
  readonly settings: ProgramSettings;
  readonly fixedChains: readonly Chain[];
  readonly #ruleset: Ruleset;
  readonly #nft: Nft;
  readonly #smallChain: string | undefined;

  constructor(nft: Nft, settings: ProgramSettings, identity: string) {
    this.#nft = nft;
    this.settings = settings;
    this.fixedChains = program(settings);
    this.#ruleset = new Ruleset(settings);
    this.#smallChain = this.fixedChains.toSorted((a, b) => a.rules.length - b.rules.length)[0]?.name;
    this.stamp = createHash('sha256')
      .update(tableText(this.fixedChains, () => []) + identity)
      .digest()
      .readUInt32BE();
  }

  get chains(): Chain[] {
    return [...this.fixedChains, ...this.#ruleset.tracker.all(EXTRA_CHAINS).map(extraChain)];
  }

  sizeOf(set: NftSet): number {
    return this.#ruleset.tracker.sizeOf(set);
  }

  elementsOf(set: NftSet): string[] {
    return this.#ruleset.tracker.all(set).map(elementText);
  }

  /** Returns the elements that differ from the last update's, if any do. */
  update(desired: Desired): Delta | undefined {
    this.#ruleset.update(desired);
    const delta = this.#ruleset.tracker.take();
    return delta.added.length + delta.deleted.length > 0 ? delta : undefined;
  }

  /** Replaces whatever is there, atomically. Flows go on, and clients keep their backends. */
  async load(guardSeconds: number): Promise<Sync> {
    await refuseOtherHolder(this.#nft);
    const fixed = new Map<NftSet, readonly string[]>([
      [STAMP, [markText(this.stamp)]],
      [GUARD, guardSeconds > 0 ? ALL_PROTOCOLS.map((protocol) => `${protocol} timeout ${guardSeconds}s`) : []],
      [ATTEMPTS.decision, ALL_PROTOCOLS.map(String)],
      [ATTEMPTS.guard, ALL_PROTOCOLS.map(String)],
    ]);
    const text = tableText(this.chains, (set) => fixed.get(set) ?? this.elementsOf(set)) + (await holderText());
    if (!(await this.#loadInPlace(text))) await this.#nft.applyText(DELETE_TABLE + text);
    const added = SETS.reduce((count, set) => count + this.sizeOf(set), 0);
    return { kind: 'full', added, deleted: 0 };
  }

  /** One transaction, which also sets the guard if `guardSeconds` is given. */
  async edit(delta: Delta, guardSeconds: number | undefined): Promise<Sync> {
    const chains = delta.added.filter(({ set }) => set === EXTRA_CHAINS).map(extraChain);
    if (chains.length > 0) await this.#nft.applyText(chainsText(chains), this.#smallChain);
    const commands = [...deltaCommands(delta), ...(guardSeconds === undefined ? [] : guardCommands(guardSeconds))];
    const needsElements = delta.added.some(isInterval) || delta.deleted.some(isInterval);
    // Most closings only declare sets, for which nft reads nothing. Naming a chain would double their cost.
    const readsNothing = commands.every(({ add }) => add instanceof Object && 'set' in add);
    const revokes = revokesAdmissions(delta, (set) => this.sizeOf(set));
    if (revokes) commands.push(...ADMISSIONS.map(flush));
    await this.#nft.applyJson(commands, needsElements || readsNothing ? undefined : this.#smallChain);
    if (revokes) await this.#revokeLateAdmissions();
    const count = (elements: readonly Element[]): number => elements.filter(({ set }) => set !== EXTRA_CHAINS).length;
    return { kind: 'incremental', added: count(delta.added), deleted: count(delta.deleted) };
  }

  /** A flush misses the clients that the old rules admit between it and the end of its transaction. */
  #revokeLateAdmissions(): Promise<void> {
    return this.#nft.applyJson(ADMISSIONS.map(flush));
  }

  /** False if there is no table to keep, or if it was changed in a way that only deleting it can undo. */
  async #loadInPlace(text: string): Promise<boolean> {
    if ((await readStamp(this.#nft).catch(() => 0)) === undefined) return false;
    const present = await this.#nft.listTable().catch(ifRefused(undefined));
    if (present === undefined || present.dormant) return false;
    // A packet that is inside the old rules at the commit needs their sets and chains, so these are refilled. They are
    // made anew only if the kernel refuses that.
    for (const emptying of [emptyingText(present, SETS, this.chains), emptyingText(present, [], [])]) {
      if (!(await this.#nft.applyText(emptying + text).then(() => true, ifRefused(false)))) continue;
      // Only a table with limits has that chain.
      if (present.chains.has(REPLY_CHAIN.name)) await this.#revokeLateAdmissions();
      return true;
    }
    return false;
  }
}

function ifRefused<T>(result: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof ToolError && error.kind === 'refused') return result;
    throw error;
  };
}

/** nft matches these against the set's other elements itself. For a concatenation, the kernel does. */
function isInterval({ set }: Element): boolean {
  return set.key.length === 1 && set.flags?.includes('interval') === true;
}

export async function removeTable(nft: Nft): Promise<void> {
  await refuseOtherHolder(nft);
  await nft.applyText(DELETE_TABLE);
}

/** Makes this agent the holder of a table that an earlier one wrote. */
export async function adoptTable(nft: Nft): Promise<void> {
  await refuseOtherHolder(nft);
  await nft.applyText(await holderText());
}

export function setGuard(nft: Nft, seconds: number): Promise<void> {
  return nft.applyJson(guardCommands(seconds));
}

export async function isGuardUp(nft: Nft): Promise<boolean> {
  return Boolean((await nft.readSmall(GUARD))?.length);
}

/** Missing when there is no table. */
export async function readStamp(nft: Nft): Promise<number | undefined> {
  const elements = await nft.readSmall(STAMP);
  return elements && Number(elements[0]?.key[0]);
}
