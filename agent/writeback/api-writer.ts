import type { Logger } from 'pino';
import { type ApiClient, hasStatus } from '../cluster/api/client.ts';
import { identityOf, type ObjectDiagnostic } from '../model/diagnostics.ts';
import type { Enforced } from '../model/enforced.ts';
import { diagnosticsOf } from '../model/refusals.ts';
import type { Settings } from '../model/settings.ts';
import type { Clock } from '../util/clock.ts';
import { messageOf } from '../util/errors.ts';
import { LogOnce } from '../util/log-once.ts';
import { keepEvent } from './events.ts';
import { type Correction, corrections, writePublished } from './published.ts';
import { type Write, WriteQueue } from './write-queue.ts';

const WRITES = {
  event: { what: 'an Event', right: 'create, get and patch on events' },
  published: { what: 'poolport.dev/published', right: 'patch on pods, or set --publish-range=off' },
} as const;

export interface WriterContext {
  readonly client: ApiClient;
  readonly settings: Settings;
  readonly log: Logger;
  readonly clock: Clock;
  wrote(kind: keyof typeof WRITES, result: 'success' | 'failure'): void;
}

/** Writes Events and the annotation of published ports. */
export class ApiWriter {
  readonly #events: WriteQueue<ObjectDiagnostic>;
  readonly #published: WriteQueue<Correction>;
  readonly #context: WriterContext;

  constructor(context: WriterContext) {
    this.#context = context;
    this.#events = this.#queue('event', (...write) => keepEvent(context.client, ...write));
    this.#published = this.#queue('published', (item, _, signal) => writePublished(context.client, item, signal));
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

  #queue<T>(kind: keyof typeof WRITES, write: Write<T>): WriteQueue<T> {
    const { log, clock, wrote } = this.#context;
    const warning = new LogOnce((message) => log.warn(message));
    let failure: string | undefined;
    return new WriteQueue(async (item, isFirstTry, signal) => {
      try {
        const delayMs = await write(item, isFirstTry, signal);
        failure = undefined;
        return delayMs;
      } catch (error) {
        const fix = hasStatus(error, 403) ? `grant ${WRITES[kind].right}` : 'retrying';
        // The server's message names the object, so keep the first one: one line for the whole outage.
        failure ??= `cannot write ${WRITES[kind].what} (${messageOf(error)}); ${fix}`;
        throw error;
      } finally {
        wrote(kind, failure === undefined ? 'success' : 'failure');
        if (!signal.aborted) warning.set(failure);
      }
    }, clock);
  }
}
