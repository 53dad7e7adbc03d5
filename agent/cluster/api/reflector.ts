// List, then watch, for ever: resume where possible, list again where not, and back off on every failure.
import type { V1ObjectMeta, V1Status } from '@kubernetes/client-node';
import { keyOf } from '../../model/objects.ts';
import { messageOf } from '../../util/errors.ts';
import { Backoff, sleep } from '../../util/wait.ts';
import { nameOf } from '../slim.ts';
import { type ApiClient, ApiError, chunksOf, hasStatus, type Query } from './client.ts';

/** How long past its `timeoutSeconds` a watch may stay silent before its connection counts as dead. */
const GRACE_MS = 3000;
const MAX_BACKOFF_MS = 8000;
const MAX_RETRY_AFTER_MS = 300_000;
/** Several times what etcd stores for one object. */
const MAX_LINE = 16 << 20;

interface Watched {
  readonly metadata?: V1ObjectMeta;
}

export interface Reflection<T, Slim> {
  readonly path: string;
  readonly query?: Query;
  /** A field selector that only saves traffic, and is dropped if the server does not know its field. */
  readonly optionalFieldSelector?: string;
  readonly metadataOnly?: boolean;
  /** `undefined` for an object of no interest. */
  slim(object: T): Slim | undefined;
  /** Gets whole lists only, by `namespace/name`. */
  replace(items: ReadonlyMap<string, Slim>): void;
  set(key: string, item: Slim | undefined): void;
  healthy(): void;
  failed(error: unknown): void;
}

type WatchEvent<T> =
  | { readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; readonly object: T }
  | { readonly type: 'ERROR'; readonly object: V1Status };

/** An event was lost, so resuming would miss it. */
class Garbled extends Error {}

export class Reflector<T extends Watched, Slim> {
  readonly #client: ApiClient;
  readonly #reflection: Reflection<T, Slim>;
  readonly #watchTimeoutMs: number;
  #query: Query;
  #version: string | undefined;

  constructor(client: ApiClient, reflection: Reflection<T, Slim>, watchTimeoutMs: number) {
    this.#client = client;
    this.#reflection = reflection;
    this.#watchTimeoutMs = watchTimeoutMs;
    this.#query = { fieldSelector: reflection.optionalFieldSelector, ...reflection.query };
  }

  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.#client;
    const backoff = new Backoff(250, MAX_BACKOFF_MS);
    while (!signal.aborted) {
      let opened = Number.POSITIVE_INFINITY;
      let retryAfterMs = 0;
      try {
        if (this.#version === undefined) await this.#list(signal);
        const lines = await this.#watch(signal);
        opened = clock.now();
        for await (const burst of lines) for (const line of burst) this.#apply(line);
        if (clock.now() - opened >= 500) {
          backoff.reset();
          continue;
        }
      } catch (error) {
        if (signal.aborted) return;
        if (this.#dropUnknownSelector(error)) continue;
        if (clock.now() - opened >= 5000) backoff.reset();
        if (mustListAgain(error)) this.#version = undefined;
        if (error instanceof ApiError) retryAfterMs = Math.min(error.retryAfterMs, MAX_RETRY_AFTER_MS);
        else this.#client.dropIdleConnections();
        if (!hasStatus(error, 410)) this.#reflection.failed(error);
      }
      await sleep(retryAfterMs + backoff.next(), signal, clock);
    }
  }

  async #list(signal: AbortSignal): Promise<void> {
    const items = new Map<string, Slim>();
    let version = '';
    const call = { query: this.#query, accept: this.#accept('PartialObjectMetadataList'), signal };
    for await (const page of this.#client.pages<T>(this.#reflection.path, call)) {
      for (const object of page.items) {
        const item = this.#reflection.slim(object);
        if (item !== undefined) items.set(keyOf(nameOf(object.metadata)), item);
      }
      version = page.resourceVersion;
    }
    signal.throwIfAborted();
    this.#reflection.replace(items);
    this.#reflection.healthy();
    this.#version = version;
  }

  /**
   * Watches are short because an end that fails to come is the only sign of a silent link or proxy:
   * an idle resource gets no bookmarks, and TCP keep-alives stop at the first proxy.
   */
  async #watch(signal: AbortSignal): Promise<AsyncIterable<string[]>> {
    const timeoutSeconds = Math.max(1, Math.round((this.#watchTimeoutMs / 1000) * (0.8 + Math.random() * 0.2)));
    const query = {
      ...this.#query,
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: this.#version,
      timeoutSeconds,
    };
    const accept = this.#accept('PartialObjectMetadata');
    const body = await this.#client.stream(this.#reflection.path, { query, accept, signal });
    this.#reflection.healthy();

    const { clock } = this.#client;
    const end = clock.now() + timeoutSeconds * 1000;
    return linesOf(chunksOf(body, clock, () => Math.max(0, end - clock.now()) + GRACE_MS));
  }

  #apply(line: string): void {
    const event = parseEvent<T>(line);
    if (event.type === 'ERROR') throw ApiError.from(event.object);
    const { type, object } = event;
    if (type !== 'BOOKMARK') {
      const item = type === 'DELETED' ? undefined : this.#reflection.slim(object);
      this.#reflection.set(keyOf(nameOf(object.metadata)), item);
    }
    this.#version = object.metadata?.resourceVersion ?? this.#version;
  }

  /** An offline yurthub answers 400 too, so the status alone proves nothing. */
  #dropUnknownSelector(error: unknown): boolean {
    const { optionalFieldSelector, query = {} } = this.#reflection;
    if (optionalFieldSelector === undefined || this.#query.fieldSelector !== optionalFieldSelector) return false;
    if (!hasStatus(error, 400) || !/field (label|selector)|spec\.type/i.test(error.message)) return false;
    this.#query = query;
    return true;
  }

  #accept(kind: string): string | undefined {
    return this.#reflection.metadataOnly
      ? `application/json;as=${kind};g=meta.k8s.io;v=v1,application/json`
      : undefined;
  }
}

function mustListAgain(error: unknown): boolean {
  // The last case follows a restore of etcd, when our version is ahead of the server's.
  return error instanceof Garbled || hasStatus(error, 410) || /too large resource version/i.test(messageOf(error));
}

function parseEvent<T extends Watched>(line: string): WatchEvent<T> {
  try {
    const event: WatchEvent<T> = JSON.parse(line);
    if (event.type === 'ERROR' ? event.object : event.type === 'BOOKMARK' && event.object.metadata) return event;
    if (event.type !== 'ERROR' && /^(ADDED|MODIFIED|DELETED)$/.test(event.type) && event.object.metadata?.name)
      return event;
  } catch {
    // Reported below, like any other line that is no event.
  }
  throw new Garbled(`the watch sent a malformed line: ${JSON.stringify(line.slice(0, 80))}`);
}

/** Yields each chunk's whole lines together, so that a burst reaches the store before the next sync starts. */
async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string[]> {
  let partial = '';
  for await (const chunk of chunks) {
    const lines = chunk.split('\n');
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? '';
    if (partial.length > MAX_LINE) throw new Garbled('the watch sent an endless line');
    yield lines.filter((line) => line.trim() !== '');
  }
  if (partial.trim() !== '') throw new Error('the watch ended in the middle of an event');
}
