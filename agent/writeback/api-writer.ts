import type { Logger } from 'pino';
import { type ApiClient, hasStatus } from '../cluster/api/client.ts';
import type { Finding } from '../report/findings.ts';
import type { Metrics } from '../report/metrics.ts';
import { messageOf } from '../util/errors.ts';
import { keepEvent } from './events.ts';
import { type Correction, writePublished } from './published.ts';
import { WriteQueue } from './write-queue.ts';

const WRITES = {
  event: { what: 'an Event', right: 'create, get and patch on events' },
  published: { what: 'poolport.dev/published', right: 'patch on pods, or set --publish-range=off' },
} as const;

/** The two things that the agent writes to the API server. */
export class ApiWriter {
  readonly events: WriteQueue<Finding>;
  readonly published: WriteQueue<Correction>;
  readonly #log: Logger;
  readonly #metrics: Metrics;
  readonly #failing = new Set<keyof typeof WRITES>();

  constructor(client: ApiClient, metrics: Metrics, log: Logger) {
    this.#log = log;
    this.#metrics = metrics;
    this.events = new WriteQueue((finding, id, first, signal) =>
      this.#counted('event', keepEvent(client, finding, id, first, signal), signal),
    );
    this.published = new WriteQueue((correction, _id, _first, signal) =>
      this.#counted('published', writePublished(client, correction, signal), signal),
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.events.run(signal), this.published.run(signal)]);
  }

  async #counted<T>(kind: keyof typeof WRITES, write: Promise<T>, signal: AbortSignal): Promise<T> {
    try {
      const result = await write;
      this.#metrics.apiWrites.inc({ kind, result: 'success' });
      this.#failing.delete(kind);
      return result;
    } catch (error) {
      this.#metrics.apiWrites.inc({ kind, result: 'failure' });
      const fix = hasStatus(error, 403) ? `grant ${WRITES[kind].right}` : 'retrying';
      if (!this.#failing.has(kind) && !signal.aborted)
        this.#log.warn(`cannot write ${WRITES[kind].what} (${messageOf(error)}); ${fix}`);
      this.#failing.add(kind);
      throw error;
    }
  }
}
