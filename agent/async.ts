// Small parts for long-running loops.
import { setTimeout as delay } from 'node:timers/promises';

/** Resolves early, without an error, when the signal aborts. */
export async function sleep(ms: number, signal: AbortSignal): Promise<void> {
  await delay(Math.max(0, ms), undefined, { signal }).catch(() => {});
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

/** Wakes one waiting loop. Rings made while it is busy merge into one, which is how bursts coalesce. */
export class Bell {
  #rung = false;
  #wake: (() => void) | undefined;

  ring(): void {
    this.#rung = true;
    this.#wake?.();
  }

  /** Returns on a ring, on abort, or after `timeoutMs`. */
  async wait(signal: AbortSignal, timeoutMs = Number.POSITIVE_INFINITY): Promise<void> {
    if (!this.#rung && !signal.aborted) {
      await new Promise<void>((resolve) => {
        const wake = (): void => {
          clearTimeout(timer);
          signal.removeEventListener('abort', wake);
          this.#wake = undefined;
          resolve();
        };
        const timer = Number.isFinite(timeoutMs) ? setTimeout(wake, Math.max(0, timeoutMs)) : undefined;
        signal.addEventListener('abort', wake);
        this.#wake = wake;
      });
    }
    this.#rung = false;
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
