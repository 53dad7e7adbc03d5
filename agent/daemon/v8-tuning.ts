// The first line of the built program tunes V8 for a small agent that mostly waits. Under lasting load that would
// halve its speed, and closings would wait.
import { performance } from 'node:perf_hooks';
import { setFlagsFromString } from 'node:v8';
import type { Subscriber } from './reconciler.ts';

const WINDOW_MS = 2000;
/** The share of a window in which the event loop had work. */
const BUSY = 0.3;

/** Trades memory for speed while the agent is busy. The first sync does not count. */
export class V8Tuning implements Subscriber {
  #since: ReturnType<typeof performance.eventLoopUtilization> | undefined;
  #busy = false;

  update(): void {
    this.#since ??= performance.eventLoopUtilization();
    const { idle, active, utilization } = performance.eventLoopUtilization(this.#since);
    if (idle + active < WINDOW_MS) return;
    this.#since = performance.eventLoopUtilization();
    if (this.#busy === utilization > BUSY) return;
    this.#busy = !this.#busy;
    // The optimising compiler stays on: its memory is spent by then.
    for (const flag of this.#busy
      ? ['--opt', '--no-optimize-for-size', '--heap-growing-percent=50']
      : ['--optimize-for-size'])
      setFlagsFromString(flag);
  }
}
