import type { Clock } from '../util/clock.ts';
import { Backoff, sleep, Wakeup } from '../util/wait.ts';

const FIRST_RETRY_MS = 2000;
const MAX_RETRY_MS = 20_000;
const PAUSE_AFTER_FAILURE_MS = 250;

/** Returns the time until the write is due again, or nothing to have it retried soon. */
export type Write<T> = (item: T, isFirstTry: boolean, signal: AbortSignal) => Promise<number | undefined>;

interface Pending<T> {
  readonly item: T;
  readonly backoff: Backoff;
  due: number;
  tries: number;
}

/** Makes writes one at a time, apart from the sync. Each is repeated for as long as its item is in the queue. */
export class WriteQueue<T> {
  readonly #write: Write<T>;
  readonly #clock: Clock;
  readonly #wakeup: Wakeup;
  #pending = new Map<string, Pending<T>>();

  constructor(write: Write<T>, clock: Clock) {
    this.#write = write;
    this.#clock = clock;
    this.#wakeup = new Wakeup(clock);
  }

  /** Replaces the queue's items. One whose key was there before keeps its schedule. */
  set(items: ReadonlyMap<string, T>): void {
    const add = (item: T): Pending<T> => ({
      item,
      backoff: new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS),
      due: 0,
      tries: 0,
    });
    this.#pending = new Map([...items].map(([key, item]) => [key, this.#pending.get(key) ?? add(item)]));
    this.#wakeup.notify();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      let next: Pending<T> | undefined;
      for (const pending of this.#pending.values()) if (next === undefined || pending.due < next.due) next = pending;
      if (next === undefined || next.due > this.#clock.now()) {
        await this.#wakeup.wait(signal, next && next.due - this.#clock.now());
        continue;
      }
      // However many writes are due, a failing server gets only a few requests a second.
      const pause = (): Promise<void> => sleep(PAUSE_AFTER_FAILURE_MS, signal, this.#clock);
      const delayMs = await this.#write(next.item, next.tries++ === 0, signal).catch(pause);
      if (typeof delayMs === 'number') next.backoff.reset();
      next.due = this.#clock.now() + (delayMs ?? next.backoff.next());
    }
  }
}
