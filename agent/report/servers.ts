import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer, type Server } from 'node:http';
import type { ListenOptions } from 'node:net';
import { messageOf } from '../util/errors.ts';

export interface Reply {
  readonly status?: number;
  readonly type?: string;
  readonly body: string;
}

export type Routes = Readonly<Record<string, () => Reply | Promise<Reply>>>;

/** A small read-only HTTP server, on a port or on a socket that replaces any left by a dead agent. */
export async function serve(where: ListenOptions, routes: Routes, signal: AbortSignal): Promise<Server> {
  const answer = async (method: string | undefined, path: string): Promise<Reply> => {
    const route = Object.hasOwn(routes, path) ? routes[path] : undefined;
    if (route === undefined) return { status: 404, body: `not found; try ${Object.keys(routes).join(', ')}\n` };
    return method === 'GET' || method === 'HEAD' ? route() : { status: 405, body: 'only GET is served\n' };
  };
  const server = createServer({ requestTimeout: 10_000, headersTimeout: 10_000 }, async (request, response) => {
    const failure = (error: unknown): Reply => ({ status: 500, body: `${messageOf(error)}\n` });
    const reply = await answer(request.method, request.url?.split('?')[0] ?? '').catch(failure);
    response.writeHead(reply.status ?? 200, { 'content-type': reply.type ?? 'text/plain' }).end(reply.body);
  });
  if (where.path !== undefined) rmSync(where.path, { force: true });
  await once(server.listen({ ...where, signal }), 'listening');
  signal.addEventListener('abort', () => server.closeAllConnections());
  return server;
}
