// The one loop. Whatever changes rings the wakeup; each turn takes all that has piled up into one sync.
import type { Logger } from 'pino';
import type { Source } from '../cluster/source.ts';
import type { ClusterStore } from '../cluster/store.ts';
import { type Dataplane, SyncError } from '../dataplane/dataplane.ts';
import { bootRuleset } from '../dataplane/render/boot.ts';
import type { ProgramSettings } from '../dataplane/render/program.ts';
import type { HostWatcher } from '../host/watcher.ts';
import type { Node } from '../model/objects.ts';
import type { Mode, Settings } from '../model/settings.ts';
import type { Reporter } from '../report/reporter.ts';
import type { Saver, Saving } from '../state/saver.ts';
import { messageOf } from '../util/errors.ts';
import { Backoff, sleep, type Wakeup } from '../util/wait.ts';
import type { Memory } from './memory.ts';
import type { ModeSwitch } from './mode.ts';
import type { Planner } from './planner.ts';

/** How long a start waits for a slow source before it turns to the snapshot. */
const PATIENCE_MS = 3000;
const FAILURES_UNTIL_UNHEALTHY = 5;

export interface Parts {
  readonly settings: Settings;
  readonly log: Logger;
  readonly wakeup: Wakeup;
  readonly store: ClusterStore;
  readonly source: Source;
  readonly memory: Memory;
  readonly host: HostWatcher;
  readonly modes: ModeSwitch;
  readonly planner: Planner;
  readonly dataplane: Dataplane;
  readonly reporter: Reporter;
  readonly saver: Saver;
}

export class Reconciler {
  readonly #parts: Parts;
  readonly #patientUntil = performance.now() + PATIENCE_MS;
  /** The source has been read in full, so the snapshot is of no more use. */
  #live = false;
  /** The mode that the kernel is in. Missing before the first sync. */
  #mode: Mode | undefined;
  #failures = 0;
  #toldOfIpvs = false;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  get ready(): boolean {
    return this.#mode !== undefined;
  }

  /** A lost link is no reason to restart; only failing syncs are. */
  get healthy(): boolean {
    return this.#failures < FAILURES_UNTIL_UNHEALTHY;
  }

  get live(): boolean {
    return this.#live;
  }

  get program(): ProgramSettings {
    const { settings, host, modes, store } = this.#parts;
    const { guardRange, nodeportAddresses, markBit } = settings;
    // IPVS acts after our hooks, so it would serve a released port.
    const closed = settings.closed === 'release' && host.facts.ipvsAddresses ? 'reject' : settings.closed;
    return { observe: modes.modeOn(store.node) === 'observe', closed, guardRange, nodeportAddresses, markBit };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { wakeup, log, reporter } = this.#parts;
    const backoff = new Backoff(100, 10_000);
    while (!signal.aborted) {
      try {
        await this.#turn();
        this.#failures = 0;
        backoff.reset();
        await wakeup.wait(signal, this.#msUntilDue());
      } catch (error) {
        if (!(error instanceof SyncError)) throw error;
        this.#failures++;
        reporter.syncFailed(error.kind);
        log.error(`${error.kind} sync failed (${messageOf(error)}); the table will be loaded again in full`);
        await sleep(backoff.next(), signal);
      }
    }
  }

  /** What the saver should write now. */
  saving(): Saving | undefined {
    const { store, source, memory, planner } = this.#parts;
    const { node } = store;
    if (node === undefined || !(this.#live || memory.snapshot))
      return this.#mode === 'off' ? { boot: undefined } : undefined;
    const outcome = planner.desired?.outcome;
    const boot = outcome && this.#mode === 'enforce' ? bootRuleset(outcome, node, this.program.closed) : undefined;
    return { state: memory.capture(node, source, outcome, planner.leases, this.#mode === 'enforce'), boot };
  }

  async #turn(): Promise<void> {
    const { store, source, memory, modes, planner, dataplane, reporter } = this.#parts;
    const { node } = store;
    const mode = modes.modeOn(node);
    if (!this.#live && node !== undefined) {
      if (memory.dropIfForeign(node)) planner.leases = undefined;
      if (mode !== 'off') planner.announceNeeds(node);
      this.#live = source.complete;
    }
    reporter.sourceIs(source.failing ? 'failing' : this.#live ? 'live' : 'loading');

    // Until the Node is known, its label might yet override the flag.
    if (mode === 'off' && (modes.disabled || source.hasRead('node') || source.failing)) await this.#standBy(node);
    else if (mode !== 'off' && node !== undefined && (await this.#hasWholeView())) await this.#sync(node, mode);
    else await dataplane.holdInheritedGuard(!source.refused);
  }

  async #hasWholeView(): Promise<boolean> {
    const { source, memory, dataplane } = this.#parts;
    if (this.#live || memory.snapshot === undefined) return this.#live;
    if (this.ready || source.failing) return true;
    return performance.now() >= this.#patientUntil && (await dataplane.hasNothingToLose(this.program));
  }

  async #sync(node: Node, mode: Mode): Promise<void> {
    const { source, planner, dataplane, reporter, saver } = this.#parts;
    const started = performance.now();
    const { desired, rerouted, decided, since } = await planner.plan(node);
    const settings = this.program;
    this.#tellOfIpvs(settings);
    const guard = mode !== 'enforce' || !desired.outcome.guard ? 'off' : source.refused ? 'lapse' : 'hold';
    const sync = await dataplane.sync({ settings, desired, rerouted, guard, fromSnapshot: !this.#live });

    if (sync !== undefined) reporter.synced(sync, started, mode === this.#mode ? since : undefined);
    // A full sync may follow a failed one, whose plan nobody has heard of.
    if (decided || sync?.kind === 'full' || mode !== this.#mode) {
      this.#mode = mode;
      reporter.decided(desired, mode);
      saver.changed('decisions');
    } else if (sync !== undefined) saver.changed('endpoints');
  }

  async #standBy(node: Node | undefined): Promise<void> {
    const { dataplane, reporter, saver } = this.#parts;
    const started = performance.now();
    const sync = await dataplane.remove();
    if (sync !== undefined) reporter.synced(sync, started, undefined);
    this.#mode = 'off';
    reporter.switchedOff(node);
    saver.changed('decisions');
  }

  #tellOfIpvs({ closed }: ProgramSettings): void {
    const overridden = closed !== this.#parts.settings.closed;
    if (overridden && !this.#toldOfIpvs) {
      this.#parts.log.warn(
        'kube-ipvs0 exists, and IPVS would serve a released port; using --closed=reject instead of release',
      );
    }
    this.#toldOfIpvs = overridden;
  }

  #msUntilDue(): number {
    const untilPatienceEnds = this.ready ? 0 : this.#patientUntil - performance.now();
    const waits = [untilPatienceEnds, this.#parts.dataplane.guard.msUntilRenewal];
    return Math.ceil(Math.min(...waits.filter((ms) => ms > 0)));
  }
}
