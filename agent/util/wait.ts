// Small parts for long-running loops.
import { type Clock, systemClock } from './clock.ts';

/** Resolves early, without an error, when the signal aborts. */
export function sleep(ms: number, signal: AbortSignal, clock: Clock = systemClock): Promise<void> {
  return new Wakeup(clock).wait(signal, ms);
}

/** Wakes one waiting loop. Notifications that arrive while the loop is busy count as one. */
export class Wakeup {
  readonly #clock: Clock;
  #pending = false;
  #wake: (() => void) | undefined;

  constructor(clock: Clock = systemClock) {
    this.#clock = clock;
  }

  notify(): void {
    this.#pending = true;
    this.#wake?.();
  }

  /** Returns on a notification, on abort, or after `timeoutMs`. */
  async wait(signal: AbortSignal, timeoutMs = Number.POSITIVE_INFINITY): Promise<void> {
    if (!this.#pending && !signal.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          cancel?.();
          signal.removeEventListener('abort', wake);
          this.#wake = undefined;
          resolve();
        };
        const cancel = Number.isFinite(timeoutMs) ? this.#clock.after(timeoutMs, wake) : undefined;
        signal.addEventListener('abort', wake);
        this.#wake = wake;
      });
    }
    this.#pending = false;
  }
}

/** Doubling delays with jitter, so that a fleet that failed together does not retry together. */
export class Backoff {
  readonly #firstMs: number;
  readonly #maxMs: number;
  #failures = 0;

  constructor(firstMs: number, maxMs: number) {
    this.#firstMs = firstMs;
    this.#maxMs = maxMs;
  }

  next(): number {
    return jitter(Math.min(this.#maxMs, this.#firstMs * 2 ** this.#failures++));
  }

  reset(): void {
    this.#failures = 0;
  }
}

/** Between half of `ms` and all of it. */
export function jitter(ms: number): number {
  return ms * (0.5 + Math.random() / 2);
}
