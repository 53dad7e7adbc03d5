// Keeps the kernel in step with what is desired. table-state.ts decides what each sync does.
import type { Logger } from 'pino';
import type { Decision } from '../model/decisions.ts';
import type { Desired, Enforced, Sync } from '../model/enforced.ts';
import type { Mode, RuleSettings } from '../model/settings.ts';
import { type Clock, systemClock } from '../util/clock.ts';
import { messageOf } from '../util/errors.ts';
import { type Exec, systemExec } from '../util/exec.ts';
import { sameData } from '../util/same-data.ts';
import { type ChangedPort, changedPorts, withdrawals } from './conntrack/changed-ports.ts';
import { Sweeper } from './conntrack/sweeper.ts';
import { type AttemptListener, Attempts } from './nft/attempts.ts';
import { GuardLease, type GuardWish } from './nft/guard.ts';
import { Nft } from './nft/nft.ts';
import {
  closedPorts,
  type Depth,
  type Drift,
  isGuardUp,
  readStamp,
  removeTable,
  setGuard,
  Table,
} from './nft/table.ts';
import { nextTable, type TableAction, type TableEvent, type TableState } from './table-state.ts';

export interface DataplaneContext {
  readonly log: Logger;
  readonly clock?: Clock;
  readonly exec?: Exec;
  /** Whatever besides the rules makes another agent's table unfit to keep. */
  readonly identity: string;
  readonly guardTimeout: number;
  readonly attempted: AttemptListener;
  swept(result: 'success' | 'failure'): void;
  /** Asks for a sync. */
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

export class Dataplane {
  readonly attempts: Attempts;
  readonly guard: GuardLease;
  readonly #context: DataplaneContext;
  readonly #nft: Nft;
  readonly #sweeper: Sweeper;
  #state: TableState = { phase: 'unknown' };
  #table: Table | undefined;
  #enforced: Enforced | undefined;
  /** Ports to sweep after the next sync that no `Enforced` of ours tells about. */
  #inherited: ChangedPort[] = [];
  #queue: Promise<void> = Promise.resolve();
  /** Aborted by the next write, which outdates any listing in progress. */
  #listing = new AbortController();

  constructor(context: DataplaneContext) {
    const { clock = systemClock, exec = systemExec } = context;
    this.#context = context;
    this.#nft = new Nft(exec, clock);
    this.#sweeper = new Sweeper(exec, clock);
    this.attempts = new Attempts(this.#nft, context.attempted);
    this.guard = new GuardLease(context.guardTimeout, clock);
  }

  run(signal: AbortSignal): Promise<void> {
    const { log, swept } = this.#context;
    const failed = (error: unknown, first: boolean): void => {
      swept('failure');
      log.warn(`cannot clear stale flows (${messageOf(error)}); retrying`);
      if (first) this.requestFullSync();
    };
    return this.#sweeper.run({ swept: () => swept('success'), failed }, signal);
  }

  close(): void {
    this.#nft.close();
  }

  /** Missing when there was nothing to write. */
  sync(request: SyncRequest): Promise<Sync | undefined> {
    return this.#exclusive(async () => {
      const { desired } = request;
      this.#sweeper.judgeBy(desired);
      if (desired.mode !== 'enforce' && (this.#enforced?.mode ?? 'enforce') === 'enforce')
        this.#inherited = this.#inherited.concat(await closedPorts(this.#nft).catch(() => []));
      const sync = await (desired.mode === 'off' ? this.#remove() : this.#apply(request));
      if (this.#state.phase !== 'adopted') {
        this.#sweeper.add(this.#inherited);
        if (this.#enforced) this.#sweeper.add(changedPorts(this.#enforced, desired));
        if (sync?.kind === 'full') this.#sweeper.add(changedPorts(undefined, desired));
      }
      [this.#enforced, this.#inherited] = [desired, []];
      return sync;
    });
  }

  /** While there is nothing to sync from: an earlier agent's guard, if it is still up, stays up. */
  async holdInheritedGuard(hold: boolean): Promise<void> {
    const seconds = this.guard.forEdit(hold ? 'hold' : 'lapse');
    if (seconds === undefined) return;
    const up = await this.#step('incremental', () => isGuardUp(this.#nft));
    if (up) await this.#exclusive(() => this.#step('incremental', () => setGuard(this.#nft, seconds)));
    this.guard.written(up ? seconds : 0);
  }

  /** Takes what an earlier agent had decided, in case a port was withdrawn while no agent ran. */
  recall(decisions: readonly Decision[]): void {
    this.#inherited = withdrawals(decisions);
  }

  /** True if there is no table, or one that a sync from the snapshot would keep. */
  canSyncFromSnapshot(mode: Mode, rules: RuleSettings): Promise<boolean> {
    const table = this.#tableFor(mode, rules);
    return this.#step('full', async () => (await readStamp(this.#nft)) === undefined || table.isIntact());
  }

  /** Never fails, because losing a few counts must not hold up a repair. */
  collectAttempts(): Promise<void> {
    return this.attempts.collect().catch(() => {});
  }

  requestFullSync(): void {
    this.#advance({ type: 'fault' });
    this.#context.wake();
  }

  async inspect(depth: Depth): Promise<Drift | undefined> {
    const look = async (signal?: AbortSignal): Promise<Drift | undefined> => {
      const { phase } = this.#state;
      if (phase !== 'loaded' && phase !== 'adopted') return undefined;
      return this.#table?.compare(phase === 'adopted' && depth !== 'stamp' ? 'fixed chains' : depth, signal);
    };
    // A listing gives way to a sync. But nft starts it over on every write, so the second try makes syncs wait.
    const { signal } = await this.#exclusive(async () => this.#listing);
    const drift = await look(signal).catch((error) => (signal.aborted ? undefined : Promise.reject(error)));
    return signal.aborted ? this.#exclusive(look) : drift;
  }

  async #remove(): Promise<Sync | undefined> {
    if (this.#advance({ type: 'switch_off' }) === 'none') return undefined;
    await this.collectAttempts();
    await this.#step('full', () => removeTable(this.#nft));
    this.#table = undefined;
    this.guard.written(0);
    return { kind: 'full', added: 0, deleted: 0 };
  }

  async #apply({ desired, guard }: SyncRequest): Promise<Sync | undefined> {
    const table = this.#tableFor(desired.mode, desired.rules);
    const { stamp } = table;
    const inherited = this.#state.phase === 'unknown';
    this.#table = table;
    const edit = table.update(desired);
    const fromSnapshot = desired.origin.view !== 'live';
    let action = this.#advance({ type: 'sync', stamp, fromSnapshot, changed: edit !== undefined });
    if (action === 'inspect')
      action = this.#advance({ type: 'inspected', stamp, intact: await this.#step('full', () => table.isIntact()) });

    if (action === 'load') {
      const seconds = this.guard.forLoad(guard);
      if (!inherited) await this.collectAttempts();
      const sync = await this.#step('full', () => table.load(seconds));
      this.guard.written(seconds);
      this.attempts.tableReplaced();
      return sync;
    }
    const seconds = this.guard.forEdit(guard);
    let sync: Sync | undefined;
    if (action === 'edit' && edit) sync = await this.#step('incremental', () => table.edit(edit, seconds));
    else if (seconds !== undefined) await this.#step('incremental', () => setGuard(this.#nft, seconds));
    if (seconds !== undefined) this.guard.written(seconds);
    return sync;
  }

  /** Other settings mean other rules, and so a new table. */
  #tableFor(mode: Mode, rules: RuleSettings): Table {
    const settings = { ...rules, observe: mode === 'observe' };
    const table = this.#table;
    return table && sameData(settings, table.settings) ? table : new Table(this.#nft, settings, this.#context.identity);
  }

  /** One call of nft on behalf of a sync. If it fails, so does the sync. */
  async #step<T>(kind: Sync['kind'], call: () => Promise<T>): Promise<T> {
    this.#listing.abort();
    this.#listing = new AbortController();
    try {
      return await call();
    } catch (error) {
      this.#advance({ type: 'fault' });
      throw new SyncError(kind, error);
    }
  }

  #advance(event: TableEvent): TableAction {
    const [state, action] = nextTable(this.#state, event);
    this.#state = state;
    return action;
  }

  #exclusive<T>(work: () => Promise<T>): Promise<T> {
    const result = this.#queue.then(() => work());
    const done = (): void => {};
    this.#queue = result.then(done, done);
    return result;
  }
}
