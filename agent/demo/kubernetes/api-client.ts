import { Agent } from 'node:https';
import { type Reply, request } from '../http.ts';
import type { KubeObject } from './objects.ts';

const APPLY = 'application/apply-patch+yaml';
export const MERGE_PATCH = 'application/merge-patch+json';

export interface Credentials {
  readonly server: string;
  readonly ca: string;
  readonly token: string;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(what: string, { status, body }: Reply) {
    super(`${what}: ${status} ${body}`);
    this.status = status;
  }
}

/** It shares no code with the agent's client, which it is there to check. */
export class ApiClient {
  readonly credentials: Credentials;
  protected readonly connections: Agent;

  constructor(credentials: Credentials) {
    this.credentials = credentials;
    this.connections = new Agent({ ca: credentials.ca, keepAlive: true, maxSockets: 16 });
  }

  /** Returns the reply whatever its status. */
  request(method: string, path: string, body?: object, contentType = 'application/json'): Promise<Reply> {
    const { server, token } = this.credentials;
    const headers = { authorization: `Bearer ${token}`, 'content-type': contentType };
    return request(server + path, { method, headers, agent: this.connections }, body && JSON.stringify(body));
  }

  /** Returns the reply's JSON, or throws an `ApiError`. */
  async send<T = KubeObject>(method: string, path: string, body?: object, contentType?: string): Promise<T> {
    const reply = await this.request(method, path, body, contentType);
    if (reply.status >= 300) throw new ApiError(`${method} ${path}`, reply);
    return JSON.parse(reply.body);
  }

  /** Server-side apply. The status, if there is one, is patched in: apply refuses a Node with two InternalIPs. */
  async apply<T extends KubeObject>(object: T): Promise<T> {
    const { status, ...withoutStatus } = object;
    const path = pathOf(object);
    const applied = await this.send<T>('PATCH', `${path}?fieldManager=sandbox&force=true`, withoutStatus, APPLY);
    return status ? this.send('PATCH', `${path}/status`, { status }, MERGE_PATCH) : applied;
  }
}

export function pathOf({ apiVersion, kind, metadata: { namespace, name } }: KubeObject): string {
  const group = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
  const plural = `${kind.toLowerCase()}s`.replace(/cys$/, 'cies').replace(/sss$/, 'sses');
  return `${group}${namespace ? `/namespaces/${namespace}` : ''}/${plural}/${name}`;
}
