import { Backoff, sleep, Wakeup } from '../util/wait.ts';

const FIRST_RETRY_MS = 2000;
const MAX_RETRY_MS = 20_000;

interface Errand<T> {
  readonly task: T;
  readonly backoff: Backoff;
  due: number;
  tries: number;
}

/** Writes to the API server, one at a time and off the sync's path. Each is repeated for as long as it is wanted. */
export class WriteQueue<T> {
  /** Returns how long to wait before the next time, or nothing to try again soon. */
  readonly #perform: (task: T, id: string, first: boolean, signal: AbortSignal) => Promise<number | undefined>;
  readonly #wakeup = new Wakeup();
  #errands = new Map<string, Errand<T>>();

  constructor(perform: (task: T, id: string, first: boolean, signal: AbortSignal) => Promise<number | undefined>) {
    this.#perform = perform;
  }

  set(tasks: ReadonlyMap<string, T>): void {
    if (tasks.size + this.#errands.size === 0) return;
    const fresh = (task: T): Errand<T> => ({
      task,
      backoff: new Backoff(FIRST_RETRY_MS, MAX_RETRY_MS),
      due: 0,
      tries: 0,
    });
    this.#errands = new Map([...tasks].map(([id, task]) => [id, this.#errands.get(id) ?? fresh(task)]));
    this.#wakeup.notify();
  }

  async run(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      let next: [string, Errand<T>] | undefined;
      for (const entry of this.#errands) if (next === undefined || entry[1].due < next[1].due) next = entry;
      if (next === undefined || next[1].due > performance.now()) {
        await this.#wakeup.wait(signal, next && next[1].due - performance.now());
        continue;
      }
      const [id, errand] = next;
      const restMs = await this.#perform(errand.task, id, errand.tries++ === 0, signal).catch(() => 'failed' as const);
      if (typeof restMs === 'number') errand.backoff.reset();
      errand.due = performance.now() + (typeof restMs === 'number' ? restMs : errand.backoff.next());
      // However many are waiting, a server in trouble gets a few requests a second.
      if (restMs === 'failed') await sleep(250, signal);
    }
  }
}
