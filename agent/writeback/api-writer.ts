import type { Logger } from 'pino';
import { type ApiClient, hasStatus } from '../cluster/api/client.ts';
import { identityOf, type ObjectDiagnostic } from '../model/diagnostics.ts';
import type { Enforced } from '../model/enforced.ts';
import { diagnosticsOf } from '../model/refusals.ts';
import type { Settings } from '../model/settings.ts';
import { messageOf } from '../util/errors.ts';
import { keepEvent } from './events.ts';
import { type Correction, corrections, writePublished } from './published.ts';
import { WriteQueue } from './write-queue.ts';

const WRITES = {
  event: { what: 'an Event', right: 'create, get and patch on events' },
  published: { what: 'poolport.dev/published', right: 'patch on pods, or set --publish-range=off' },
} as const;

export interface WriterContext {
  readonly client: ApiClient;
  readonly settings: Settings;
  readonly log: Logger;
  wrote(kind: keyof typeof WRITES, result: 'success' | 'failure'): void;
}

/** The two things that the agent writes to the API server. */
export class ApiWriter {
  readonly #events: WriteQueue<ObjectDiagnostic>;
  readonly #published: WriteQueue<Correction>;
  readonly #context: WriterContext;
  readonly #failing = new Set<keyof typeof WRITES>();

  constructor(context: WriterContext) {
    this.#context = context;
    const { client } = context;
    this.#events = new WriteQueue((diagnostic, id, first, signal) =>
      this.#counted('event', keepEvent(client, diagnostic, id, first, signal), signal),
    );
    this.#published = new WriteQueue((correction, _id, _first, signal) =>
      this.#counted('published', writePublished(client, correction, signal), signal),
    );
  }

  /** Called after each successful sync. */
  update(enforced: Enforced, previous: Enforced | undefined): void {
    if (enforced.outcome === previous?.outcome) return;
    const publishing = enforced.mode === 'enforce' && this.#context.settings.publishRange !== 'off';
    this.#published.set(publishing ? corrections(enforced) : new Map());
    this.#events.set(new Map(diagnosticsOf(enforced.outcome).map((one) => [identityOf(one), one])));
  }

  async run(signal: AbortSignal): Promise<void> {
    await Promise.all([this.#events.run(signal), this.#published.run(signal)]);
  }

  async #counted<T>(kind: keyof typeof WRITES, write: Promise<T>, signal: AbortSignal): Promise<T> {
    try {
      const result = await write;
      this.#context.wrote(kind, 'success');
      this.#failing.delete(kind);
      return result;
    } catch (error) {
      this.#context.wrote(kind, 'failure');
      const fix = hasStatus(error, 403) ? `grant ${WRITES[kind].right}` : 'retrying';
      if (!this.#failing.has(kind) && !signal.aborted)
        this.#context.log.warn(`cannot write ${WRITES[kind].what} (${messageOf(error)}); ${fix}`);
      this.#failing.add(kind);
      throw error;
    }
  }
}
