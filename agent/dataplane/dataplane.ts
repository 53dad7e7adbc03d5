// Keeps the kernel in step with what is desired: by difference while all is well, whole after any doubt.

import type { Logger } from 'pino';
import type { Decision } from '../model/decisions.ts';
import type { Desired, Sync } from '../model/enforced.ts';
import type { Mode, RuleSettings } from '../model/settings.ts';
import { messageOf } from '../util/errors.ts';
import { sameData } from '../util/same-data.ts';
import { absentJudge, enforcingJudge } from './conntrack/flow-judge.ts';
import type { FlowJudge, Suspect } from './conntrack/stale-flows.ts';
import { closedPorts, suspectsAmong, suspectsIn, withdrawals } from './conntrack/suspects.ts';
import { Sweeper } from './conntrack/sweeper.ts';
import { type AttemptListener, Attempts } from './nft/attempts.ts';
import { GuardLease, type GuardWish } from './nft/guard.ts';
import { SetReader } from './nft/set-reader.ts';
import { type Drift, removeTable, setGuard, Table } from './nft/table.ts';
import type { ProgramSettings } from './render/rules/phrases.ts';
import { Ruleset } from './render/ruleset.ts';
import { type Element, EXTRA_CHAINS, GUARD, STAMP } from './render/schema.ts';
import { type Delta, Tracker } from './render/tracker.ts';

export interface DataplaneContext {
  readonly log: Logger;
  /** Whatever besides the program makes another agent's table unfit to keep. */
  readonly identity: string;
  readonly guardTimeout: number;
  readonly attempted: AttemptListener;
  swept(result: 'success' | 'failure'): void;
  /** A full sync has become necessary. */
  wake(): void;
}

export interface SyncRequest {
  readonly desired: Desired;
  readonly guard: GuardWish;
}

export class SyncError extends Error {
  readonly kind: Sync['kind'];

  constructor(kind: Sync['kind'], cause: unknown) {
    super(messageOf(cause), { cause });
    this.kind = kind;
  }
}

interface Current {
  readonly settings: ProgramSettings;
  readonly ruleset: Ruleset;
  readonly table: Table;
  desired: Desired;
}

const NO_DELTA: Delta = { added: [], deleted: [] };

export class Dataplane {
  readonly attempts: Attempts;
  readonly guard: GuardLease;
  readonly #context: DataplaneContext;
  readonly #reader = new SetReader();
  readonly #sweeper: Sweeper;
  #current: Current | undefined;
  /** `adopted`: an earlier agent's elements are in the kernel, so no difference can be applied to them. */
  #state: 'unknown' | 'loaded' | 'adopted' | 'doubted' | 'removed' = 'unknown';
  /** Where flows may be stale, to be swept once the rules are in. */
  #owed: Suspect[] = [];
  #judge: FlowJudge | undefined;
  #turn: Promise<unknown> = Promise.resolve();
  /** Aborted by the next write, which outdates any listing in progress. */
  #inspection: AbortController | undefined;

  constructor(context: DataplaneContext) {
    this.#context = context;
    this.attempts = new Attempts(this.#reader, context.attempted);
    this.guard = new GuardLease(context.guardTimeout);
    this.#sweeper = new Sweeper(() => this.#currentJudge(), {
      swept: () => context.swept('success'),
      failed: (error, first) => {
        context.swept('failure');
        context.log.warn(`cannot clear stale flows (${messageOf(error)}); retrying`);
        if (first) this.requestFullSync();
      },
    });
  }

  get withoutBackends(): number {
    return this.#current?.ruleset.withoutBackends ?? 0;
  }

  run(signal: AbortSignal): Promise<void> {
    return this.#sweeper.run(signal);
  }

  close(): void {
    this.#reader.close();
  }

  /** Missing when there was nothing to write. */
  sync(request: SyncRequest): Promise<Sync | undefined> {
    return request.desired.mode === 'off' ? this.#remove() : this.#inTurn(() => this.#sync(request));
  }

  #remove(): Promise<Sync | undefined> {
    return this.#inTurn(async () => {
      if (this.#state === 'removed') return undefined;
      await this.collectAttempts();
      await this.#standDown();
      await this.#write('full', removeTable);
      this.#state = 'removed';
      this.#current = undefined;
      this.#judge = undefined;
      this.#sweeper.reconsider();
      this.guard.written(0);
      this.#sweep();
      return { kind: 'full', added: 0, deleted: 0 };
    });
  }

  /** While there is nothing to sync from: an earlier agent's guard, if it is still up, stays up. */
  async holdInheritedGuard(hold: boolean): Promise<void> {
    const seconds = this.guard.forEdit(hold ? 'hold' : 'lapse');
    if (seconds === undefined) return;
    const up = (await this.#reader.read(GUARD).catch(() => undefined))?.length;
    if (up) await this.#inTurn(() => this.#write('incremental', () => setGuard(seconds)));
    this.guard.written(up ? seconds : 0);
  }

  /** What an earlier agent had decided, in case a port was withdrawn while no agent ran. */
  recall(decisions: readonly Decision[]): void {
    this.#owed = this.#owed.concat(withdrawals(decisions));
  }

  /** A sync from the snapshot could not set the kernel back: there is no table, or one that would be kept. */
  async canSyncFromSnapshot(mode: Mode, rules: RuleSettings): Promise<boolean> {
    const settings = { ...rules, observe: mode === 'observe' };
    if ((await this.#reader.read(STAMP).catch(() => undefined)) === undefined) return true;
    return this.#isIntact(new Table(settings, new Tracker(), this.#context.identity));
  }

  async collectAttempts(): Promise<void> {
    // Losing a few counts must not hold up a repair.
    await this.attempts.collect().catch(() => {});
  }

  /** Makes the next sync a full one. */
  requestFullSync(): void {
    if (this.#state === 'loaded' || this.#state === 'adopted') this.#state = 'doubted';
    this.#context.wake();
  }

  async inspect(depth: 'stamp' | 'chains' | 'elements'): Promise<Drift | undefined> {
    const look = async (signal?: AbortSignal): Promise<Drift | undefined> => {
      const table = this.#current?.table;
      if (table === undefined || (this.#state !== 'loaded' && this.#state !== 'adopted')) return undefined;
      if (depth !== 'stamp') return table.compare(this.#state === 'adopted' ? 'fixed chains' : depth, signal);
      return (await this.#isStamped(table)) ? undefined : { kind: 'table', detail: 'the table is gone' };
    };
    if (depth === 'stamp') return (await look()) && this.#inTurn(look);

    // A listing gives way to a sync. But nft starts it over on every write, so the second try makes syncs wait.
    const inspection = await this.#inTurn(async () => {
      this.#inspection ??= new AbortController();
      return this.#inspection;
    });
    const drift = await look(inspection.signal).catch((error) =>
      inspection.signal.aborted ? undefined : Promise.reject(error),
    );
    return inspection.signal.aborted ? this.#inTurn(look) : drift;
  }

  async #sync({ desired, guard }: SyncRequest): Promise<Sync | undefined> {
    const settings = { ...desired.rules, observe: desired.mode === 'observe' };
    const fromSnapshot = desired.origin.view !== 'live';
    const { ruleset, table } = await this.#configure(settings, desired);
    const disturbed = ruleset.update(desired);
    const delta = ruleset.tracker.take();
    this.#sweeper.reconsider();
    const changed = delta.added.length + delta.deleted.length > 0;
    if (!settings.observe) this.#owed = this.#owed.concat(disturbed, suspectsAmong(delta));

    if (this.#state === 'unknown' && fromSnapshot && (await this.#isIntact(table))) {
      this.#state = 'adopted';
      this.#owed = [];
      await this.#edit(table, NO_DELTA, guard);
      return undefined;
    }
    if (this.#state === 'loaded' || (this.#state === 'adopted' && fromSnapshot && !changed)) {
      await this.#edit(table, delta, guard);
      return changed
        ? { kind: 'incremental', added: countOf(delta.added), deleted: countOf(delta.deleted) }
        : undefined;
    }

    const guardSeconds = this.guard.forLoad(guard);
    if (this.#state !== 'unknown') await this.collectAttempts();
    const added = await this.#write('full', () => table.load(guardSeconds));
    this.#state = 'loaded';
    this.guard.written(guardSeconds);
    this.attempts.tableReplaced();
    // Anything may have slipped in while the table was in doubt.
    if (!settings.observe) this.#owed = this.#owed.concat(ruleset.everyPort(), suspectsIn(ruleset.tracker));
    this.#sweep();
    return { kind: 'full', added, deleted: 0 };
  }

  /** Other settings mean other rules, and so a new table. */
  async #configure(settings: ProgramSettings, desired: Desired): Promise<Current> {
    if (this.#current === undefined || !sameData(settings, this.#current.settings)) {
      if (settings.observe) await this.#standDown();
      const ruleset = new Ruleset(settings);
      const table = new Table(settings, ruleset.tracker, this.#context.identity);
      this.#current = { settings, ruleset, table, desired };
      if (this.#state !== 'unknown') this.#state = 'doubted';
    }
    this.#current.desired = desired;
    this.#judge = undefined;
    return this.#current;
  }

  async #edit(table: Table, delta: Delta, guard: GuardWish): Promise<void> {
    const guardSeconds = this.guard.forEdit(guard);
    if (delta.added.length + delta.deleted.length > 0 || guardSeconds !== undefined) {
      await this.#write('incremental', () => table.edit(delta, guardSeconds));
    }
    if (guardSeconds !== undefined) this.guard.written(guardSeconds);
    this.#sweep();
  }

  async #write<T>(kind: Sync['kind'], write: () => Promise<T>): Promise<T> {
    this.#inspection?.abort();
    this.#inspection = undefined;
    try {
      return await write();
    } catch (error) {
      this.#state = 'doubted';
      throw new SyncError(kind, error);
    }
  }

  /** Notes the flows that enforcing leaves behind: those it refused, and those it forwarded on ports of its own. */
  async #standDown(): Promise<void> {
    if (this.#current?.settings.observe) return;
    const refused = await closedPorts(this.#reader).catch(() => []);
    this.#owed = this.#owed.concat(refused, withdrawals(this.#current?.desired.outcome.decisions ?? []));
  }

  #sweep(): void {
    this.#sweeper.suspect(this.#owed);
    this.#owed = [];
  }

  #currentJudge(): FlowJudge {
    const current = this.#current;
    this.#judge ??=
      current?.settings.observe === false ? enforcingJudge(current.desired, current.ruleset.tracker) : absentJudge();
    return this.#judge;
  }

  async #isStamped(table: Table): Promise<boolean> {
    return (await this.#reader.read(STAMP))?.[0]?.key[0] === table.stamp;
  }

  async #isIntact(table: Table): Promise<boolean> {
    try {
      return (await this.#isStamped(table)) && (await table.compare('fixed chains')) === undefined;
    } catch {
      return false;
    }
  }

  #inTurn<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }
}

function countOf(elements: readonly Element[]): number {
  return elements.filter(({ set }) => set !== EXTRA_CHAINS).length;
}
