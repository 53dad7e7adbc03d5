import type { Enforced } from '../../model/enforced.ts';
import type { Clock } from '../../util/clock.ts';
import type { Exec } from '../../util/exec.ts';
import { Backoff, sleep, Wakeup } from '../../util/wait.ts';
import { type ChangedPort, nameOfChange } from './changed-ports.ts';
import { endFlows, listFlows } from './conntrack.ts';
import { type FlowContext, flowContext } from './flow-context.ts';
import { CleanupPlan, isDue, type Removal } from './stale-flows.ts';

export interface SweepListener {
  swept(): void;
  /** `first` marks the start of a run of failures. */
  failed(error: unknown, first: boolean): void;
}

/** Deletes stale flows after the syncs, which never wait for it. */
export class Sweeper {
  readonly #exec: Exec;
  readonly #clock: Clock;
  readonly #wakeup: Wakeup;
  #enforced: Enforced | undefined;
  #context: FlowContext | undefined;
  #pending = new Map<string, ChangedPort>();
  #running: { readonly removal: Removal; readonly stop: AbortController } | undefined;

  constructor(exec: Exec, clock: Clock) {
    this.#exec = exec;
    this.#clock = clock;
    this.#wakeup = new Wakeup(clock);
  }

  /** Call it before the decisions reach the kernel, or a slow removal could delete the flows that they let in. */
  judgeBy(enforced: Enforced): void {
    this.#enforced = enforced;
    this.#context = undefined;
    if (this.#running && !isDue(this.#running.removal, this.#now())) this.#running.stop.abort();
  }

  add(changes: Iterable<ChangedPort>): void {
    for (const change of changes) this.#pending.set(nameOfChange(change), change);
    if (this.#pending.size > 0) this.#wakeup.notify();
  }

  async run(listener: SweepListener, signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#running?.stop.abort());
    const backoff = new Backoff(500, 20_000);
    let failing = false;
    for (await this.#wakeup.wait(signal); !signal.aborted; await this.#wakeup.wait(signal)) {
      const changes = [...this.#pending.values()];
      if (changes.length === 0) continue;
      this.#pending = new Map();
      try {
        const started = this.#clock.now();
        await this.sweep(changes, signal);
        listener.swept();
        failing = false;
        backoff.reset();
        // Under churn, spend at most about half the time in conntrack.
        await sleep(Math.min(this.#clock.now() - started, 250), signal, this.#clock);
      } catch (error) {
        if (signal.aborted) return;
        listener.failed(error, !failing);
        failing = true;
        this.add(changes);
        await sleep(backoff.next(), signal, this.#clock);
      }
    }
  }

  async sweep(changes: readonly ChangedPort[], signal?: AbortSignal): Promise<void> {
    const [protocol, ...others] = new Set(changes.map(({ ports }) => ports.protocol));
    if (protocol === undefined) return;
    const plan = new CleanupPlan(changes, this.#now());
    await listFlows(this.#exec, others.length === 0 ? protocol : undefined, (flow) => plan.visit(flow), signal);
    const removals = plan.removals();
    for (const [index, removal] of removals.entries()) {
      signal?.throwIfAborted();
      // Tidying up after a pool move can take minutes, and must not hold up newer, urgent work.
      if (!removal.urgent && index > 0 && this.#pending.size > 0)
        return this.add(removals.slice(index).map((left) => left.change));
      // Its filter may also have covered flows that are still stale.
      if (!(await this.#carryOut(removal))) this.add([removal.change]);
    }
  }

  /** False when newer decisions overtook it. */
  async #carryOut(removal: Removal): Promise<boolean> {
    if (!isDue(removal, this.#now())) return false;
    const stop = new AbortController();
    this.#running = { removal, stop };
    try {
      await endFlows(this.#exec, removal.how, removal.filter, stop.signal);
      return true;
    } catch (error) {
      if (stop.signal.aborted) return false;
      throw error;
    } finally {
      this.#running = undefined;
    }
  }

  #now(): FlowContext {
    this.#context ??= flowContext(this.#enforced);
    return this.#context;
  }
}
