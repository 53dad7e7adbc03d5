/** Says a thing when it starts to hold, and not again until it has stopped holding. */
export class LogOnce {
  readonly #log: (message: string) => void;
  readonly #current = new Map<string, string>();

  constructor(log: (message: string) => void) {
    this.#log = log;
  }

  /** Sets what holds for `topic`; `undefined` is nothing. Returns whether that is a change. */
  set(message: string | undefined, topic = ''): boolean {
    if (message === this.#current.get(topic)) return false;
    if (message === undefined) return this.#current.delete(topic);
    // Several topics can fail for one cause.
    if (![...this.#current.values()].includes(message)) this.#log(message);
    this.#current.set(topic, message);
    return true;
  }
}
