// HTTP to the API server. The Kubernetes client supplies authentication and types only:
// its informer gives up after a 401, 429 or reset, ignores paging and keeps whole objects.
import http from 'node:http';
import https from 'node:https';
import { pipeline, type Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createGunzip } from 'node:zlib';
import type { KubeConfig, V1ListMeta, V1Status } from '@kubernetes/client-node';
import type { ApiLocation } from '../../model/settings.ts';
import { type Clock, systemClock } from '../../util/clock.ts';
import { VERSION } from '../../util/version.ts';
import { loadCredentials } from './credentials.ts';

const PAGE_SIZE = 500;
/** Counts silence, not total time, so a long list over a slow link still arrives. */
const SILENCE_MS = 15_000;

export type Query = Readonly<Record<string, string | number | undefined>>;

export interface Call {
  readonly method?: 'GET' | 'POST' | 'PATCH';
  readonly query?: Query;
  /** Sent as JSON; with PATCH, as a JSON merge patch. */
  readonly body?: unknown;
  readonly accept?: string;
  readonly signal?: AbortSignal;
}

export interface Page<T> {
  readonly items: readonly T[];
  readonly resourceVersion: string;
}

/** The server answered, with an error. */
export class ApiError extends Error {
  readonly status: number;
  readonly retryAfterMs: number;

  constructor(status: number, message: string, retryAfterMs = 0) {
    super(`${status} ${message}`);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }

  static from(status: V1Status): ApiError {
    return new ApiError(status.code ?? 500, status.message ?? '', (status.details?.retryAfterSeconds ?? 0) * 1000);
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

export class ApiClient {
  readonly #location: ApiLocation;
  readonly #agent: http.Agent;
  readonly #transport: typeof http | typeof https;
  readonly server: string;
  readonly clock: Clock;
  #config: KubeConfig;

  static async connect(location: ApiLocation, clock: Clock = systemClock): Promise<ApiClient> {
    return new ApiClient(location, await loadCredentials(location), clock);
  }

  private constructor(location: ApiLocation, config: KubeConfig, clock: Clock) {
    this.clock = clock;
    this.#location = location;
    this.#config = config;
    this.server = (config.getCurrentCluster()?.server ?? '').replace(/\/$/, '');
    this.#transport = this.server.startsWith('http:') ? http : https;
    // Reusing connections spares a thin link a TLS handshake for every watch.
    this.#agent = new this.#transport.Agent({ keepAlive: true, keepAliveMsecs: 30_000, maxFreeSockets: 4 });
  }

  async json<T>(path: string, call: Call = {}): Promise<T> {
    return JSON.parse(await this.#read(await this.#open(path, call, true)));
  }

  /** Lists a collection page by page, so that whole objects never pile up. */
  async *pages<T>(path: string, call: Call = {}): AsyncGenerator<Page<T>> {
    let token: string | undefined;
    do {
      const query = { ...call.query, limit: PAGE_SIZE, continue: token };
      const { items, metadata } = await this.json<{
        items?: T[] | null;
        metadata?: V1ListMeta & { continue?: string };
      }>(path, { ...call, query });
      // Mistaking some proxy's 200 for an empty list would delete every object.
      if (items === undefined || metadata === undefined) throw new Error(`the answer to ${path} is not a list`);
      token = metadata.continue || undefined;
      yield { items: items ?? [], resourceVersion: metadata.resourceVersion ?? '' };
    } while (token !== undefined);
  }

  /** A response that may stay quiet for long. The caller sets its own deadline. */
  stream(path: string, call: Call): Promise<Readable> {
    return this.#open(path, call, false);
  }

  /** After one connection has died silently, the idle ones are as likely dead. */
  dropIdleConnections(): void {
    for (const socket of Object.values(this.#agent.freeSockets).flat()) socket?.destroy();
  }

  async #open(path: string, call: Call, gzip: boolean): Promise<Readable> {
    const response = await this.#send(path, call, gzip);
    const gzipped = response.headers['content-encoding'] === 'gzip';
    // The callback may ignore errors: pipeline also raises them on the stream that it returns.
    const body = gzipped ? pipeline(response, createGunzip({ chunkSize: 1 << 16 }), () => {}) : response;
    const status = response.statusCode ?? 0;
    if (status >= 200 && status < 300) return body;
    // The token may have been rotated since it was read.
    if (status === 401) this.#config = await loadCredentials(this.#location).catch(() => this.#config);
    throw new ApiError(status, messageIn(await this.#read(body)), retryAfterMs(response.headers['retry-after']));
  }

  #read(body: Readable): Promise<string> {
    return text(chunksOf(body, this.clock, () => SILENCE_MS));
  }

  async #send(path: string, call: Call, gzip: boolean): Promise<http.IncomingMessage> {
    const { method = 'GET', query = {}, body, accept = 'application/json', signal } = call;
    const url = new URL(this.server + path);
    for (const [name, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(name, `${value}`);
    const headers: http.OutgoingHttpHeaders = { accept, 'user-agent': `poolport/${VERSION}` };
    if (gzip) headers['accept-encoding'] = 'gzip';
    if (body !== undefined) headers['content-type'] = `application/${method === 'PATCH' ? 'merge-patch+json' : 'json'}`;
    const options: https.RequestOptions = { method, headers, signal };
    await this.#config.applyToHTTPSOptions(options);
    if (typeof headers.Authorization === 'string') headers.Authorization = headers.Authorization.trim();
    if (!this.#config.getCurrentCluster()?.proxyUrl) options.agent = this.#agent;

    return new Promise((resolve, reject) => {
      const request = this.#transport.request(url, options, resolve).on('error', reject);
      const cancel = this.clock.after(SILENCE_MS, () => request.destroy(new Error('the server went silent')));
      request.on('response', cancel).on('close', cancel);
      request.end(body === undefined ? undefined : JSON.stringify(body));
    });
  }
}

/** Fails once nothing has arrived for as long as `patienceMs` allows. */
export async function* chunksOf(body: Readable, clock: Clock, patienceMs: () => number): AsyncGenerator<string> {
  const arm = (): (() => void) => clock.after(patienceMs(), () => body.destroy(new Error('the server went silent')));
  let cancel = arm();
  try {
    for await (const chunk of body.setEncoding('utf8')) {
      cancel();
      cancel = arm();
      yield chunk;
    }
  } finally {
    cancel();
  }
}

function messageIn(body: string): string {
  try {
    const status: V1Status = JSON.parse(body);
    if (typeof status.message === 'string') return status.message;
  } catch {
    // A proxy's error page is not JSON.
  }
  return body.slice(0, 200).replace(/\s+/g, ' ').trim();
}

function retryAfterMs(header: string | undefined): number {
  if (header === undefined) return 0;
  return (/^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now()) || 0;
}
