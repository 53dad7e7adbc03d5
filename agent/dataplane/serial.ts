/** Runs jobs one at a time, in the order in which they come. */
export class Serial {
  #last: Promise<void> = Promise.resolve();

  run<T>(job: () => Promise<T>): Promise<T> {
    const result = this.#last.then(() => job());
    const done = (): void => {};
    this.#last = result.then(done, done);
    return result;
  }
}
