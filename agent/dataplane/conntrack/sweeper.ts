import { describeOwner } from '../../model/objects.ts';
import { formatPorts } from '../../model/ports.ts';
import { Backoff, sleep, Wakeup } from '../../util/wait.ts';
import { endFlows, listFlows } from './conntrack.ts';
import { type FlowJudge, Harvest, isDue, type Removal, type Suspect } from './stale-flows.ts';

export interface SweepListener {
  swept(): void;
  /** `first` marks the start of a run of failures. */
  failed(error: unknown, first: boolean): void;
}

/** Deletes stale flows behind the syncs, which never wait for it. */
export class Sweeper {
  readonly #judge: () => FlowJudge;
  readonly #listener: SweepListener;
  readonly #wakeup = new Wakeup();
  #pending = new Map<string, Suspect>();
  #underWay: { readonly removal: Removal; readonly stop: AbortController } | undefined;

  constructor(judge: () => FlowJudge, listener: SweepListener) {
    this.#judge = judge;
    this.#listener = listener;
  }

  suspect(suspects: Iterable<Suspect>): void {
    for (const suspect of suspects) this.#pending.set(nameOf(suspect), suspect);
    if (this.#pending.size > 0) this.#wakeup.notify();
  }

  /** Call it before new decisions reach the kernel, or a slow removal could end the flows that they let in. */
  reconsider(): void {
    if (this.#underWay && !isDue(this.#underWay.removal, this.#judge())) this.#underWay.stop.abort();
  }

  async run(signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => this.#underWay?.stop.abort());
    const backoff = new Backoff(500, 20_000);
    let failing = false;
    for (await this.#wakeup.wait(signal); !signal.aborted; await this.#wakeup.wait(signal)) {
      const suspects = [...this.#pending.values()];
      if (suspects.length === 0) continue;
      this.#pending = new Map();
      try {
        const started = performance.now();
        await this.#sweep(suspects, signal);
        this.#listener.swept();
        failing = false;
        backoff.reset();
        // Under churn, spend at most about half the time in conntrack.
        await sleep(Math.min(performance.now() - started, 250), signal);
      } catch (error) {
        if (signal.aborted) return;
        this.#listener.failed(error, !failing);
        failing = true;
        this.suspect(suspects);
        await sleep(backoff.next(), signal);
      }
    }
  }

  async #sweep(suspects: readonly Suspect[], signal: AbortSignal): Promise<void> {
    const removals = await findStale(suspects, this.#judge(), signal);
    for (const [index, removal] of removals.entries()) {
      signal.throwIfAborted();
      // Housekeeping after a pool move can take minutes, and must not hold up newer, urgent work.
      if (!removal.urgent && index > 0 && this.#pending.size > 0)
        return this.suspect(removals.slice(index).map((left) => left.suspect));
      // Its filter may also have covered flows that are still stale.
      if (!(await this.#carryOut(removal))) this.suspect([removal.suspect]);
    }
  }

  /** False when newer decisions overtook it. */
  async #carryOut(removal: Removal): Promise<boolean> {
    if (!isDue(removal, this.#judge())) return false;
    const stop = new AbortController();
    this.#underWay = { removal, stop };
    try {
      await endFlows(removal.how, removal.filter, stop.signal);
      return true;
    } catch (error) {
      if (stop.signal.aborted) return false;
      throw error;
    } finally {
      this.#underWay = undefined;
    }
  }
}

/** For a command that then exits. */
export async function sweepOnce(suspects: readonly Suspect[], now: FlowJudge): Promise<void> {
  if (suspects.length === 0) return;
  for (const { how, filter } of await findStale(suspects, now)) await endFlows(how, filter);
}

async function findStale(suspects: readonly Suspect[], now: FlowJudge, signal?: AbortSignal): Promise<Removal[]> {
  const protocols = new Set(suspects.map(({ ports }) => ports.protocol));
  const harvest = new Harvest(suspects, now);
  await listFlows(protocols.size === 1 ? [...protocols][0] : undefined, (flow) => harvest.visit(flow), signal);
  return harvest.removals();
}

function nameOf(suspect: Suspect): string {
  const detail =
    suspect.cause === 'withdrawn'
      ? `${describeOwner(suspect.owner)} ${suspect.podAddresses}`
      : 'address' in suspect && suspect.address;
  return `${suspect.cause} ${formatPorts(suspect.ports)} ${detail}`;
}
