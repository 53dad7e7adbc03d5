// The first line of the built program tunes V8 for a small agent that mostly waits. Under lasting load that would
// slow it down, and closings would wait.
import { performance } from 'node:perf_hooks';
import { setFlagsFromString } from 'node:v8';
import type { Subscriber } from './reconciler.ts';

const WINDOW_MS = 1500;
/** The share of a window in which the event loop had work. */
const BUSY = 0.3;
/** So many busy windows in a row are more than a start or one large change. */
const LASTING = 3;
const FAST = ['--opt', '--no-optimize-for-size', '--heap-growing-percent=50'];
/** The optimising compiler stays on: its memory is spent by then. */
const SMALL = ['--optimize-for-size', '--heap-growing-percent=0'];

/** Trades memory for speed while the agent is busy. */
export class V8Tuning implements Subscriber {
  #since: ReturnType<typeof performance.eventLoopUtilization> | undefined;
  #busyWindows = 0;

  update(): void {
    this.#since ??= performance.eventLoopUtilization();
    const { idle, active, utilization } = performance.eventLoopUtilization(this.#since);
    if (idle + active < WINDOW_MS) return;
    this.#since = performance.eventLoopUtilization();
    const wasFast = this.#busyWindows >= LASTING;
    this.#busyWindows = utilization > BUSY ? this.#busyWindows + 1 : 0;
    const fast = this.#busyWindows >= LASTING;
    if (fast !== wasFast) for (const flag of fast ? FAST : SMALL) setFlagsFromString(flag);
  }
}
