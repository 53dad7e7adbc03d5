import type { Clock } from '../../util/clock.ts';

/** When the guard must be written. It lives in the kernel only as long as the agent keeps renewing it. */
export class GuardLease {
  /** A policy selects the node. Its guard is an element without a time-out, which needs no lease. */
  permanent = false;
  readonly #timeoutMs: number;
  readonly #clock: Clock;
  #expires = 0;
  #renewAt = 0;
  #wish: GuardWish = 'off';

  constructor(timeoutMs: number, clock: Clock) {
    this.#clock = clock;
    this.#timeoutMs = timeoutMs;
  }

  get active(): boolean {
    return this.permanent || this.#clock.now() < this.#expires;
  }

  get msUntilRenewal(): number {
    return this.#wish === 'hold' && this.#expires > 0
      ? Math.max(1, this.#renewAt - this.#clock.now())
      : Number.POSITIVE_INFINITY;
  }

  /** The lifetime in seconds that a new table's guard gets. */
  forLoad(wish: GuardWish): number {
    this.#wish = wish;
    if (wish === 'lapse') return Math.max(0, Math.floor((this.#expires - this.#clock.now()) / 1000));
    return wish === 'hold' ? Math.ceil(this.#timeoutMs / 1000) : 0;
  }

  /** The lifetime to write into the live table now, if any is due. */
  forEdit(wish: GuardWish): number | undefined {
    const seconds = this.forLoad(wish);
    const due = wish === 'hold' ? this.#clock.now() >= this.#renewAt : wish === 'off' && this.#expires > 0;
    return due ? seconds : undefined;
  }

  written(seconds: number): void {
    this.#expires = seconds === 0 ? 0 : this.#clock.now() + seconds * 1000;
    this.#renewAt = this.#expires - this.#timeoutMs * 0.75;
  }
}

/** `lapse` leaves it to run out, so that a short failure of the credentials opens nothing. */
export type GuardWish = 'hold' | 'lapse' | 'off';
