import type { Logger } from 'pino';
import { messageOf } from '../async.ts';
import { type ApiClient, hasStatus } from '../cluster/client.ts';
import { Errands } from './errands.ts';
import { keepEvent } from './events.ts';
import type { Finding } from './findings.ts';
import type { Metrics } from './metrics.ts';
import { type Correction, writePublished } from './published.ts';

const WRITES = {
  event: { what: 'an Event', right: 'create, get and patch on events' },
  published: { what: 'poolport.dev/published', right: 'patch on pods, or set --publish-range=off' },
} as const;

/** The two things that the agent writes to the API server. */
export class ApiWriter {
  readonly events: Errands<Finding>;
  readonly published: Errands<Correction>;
  readonly #log: Logger;
  readonly #metrics: Metrics;
  readonly #failing = new Set<keyof typeof WRITES>();

  constructor(client: ApiClient, metrics: Metrics, log: Logger) {
    this.#log = log;
    this.#metrics = metrics;
    this.events = new Errands((finding, id, first, signal) =>
      this.#counted('event', keepEvent(client, finding, id, first, signal), signal),
    );
    this.published = new Errands((correction, _id, _first, signal) =>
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
