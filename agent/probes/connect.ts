import { createConnection } from 'node:net';
import type { Backend } from '../model/enforced.ts';
import { codeOf } from '../util/errors.ts';

/** The node has run out of something, which says nothing about the backend. */
const LOCAL_ERRORS = ['EMFILE', 'ENFILE', 'ENOBUFS', 'ENOMEM', 'EADDRINUSE'];

export type ProbeResult =
  { readonly type: 'passed' } | { readonly type: 'failed'; readonly cause: string } | { readonly type: 'not_sent' };

/** Opens a TCP connection and closes it again, without sending a byte. */
export function connect({ address, port }: Required<Backend>, timeoutMs: number): Promise<ProbeResult> {
  return new Promise((resolve) => {
    // A probe under way must not keep a stopping agent alive.
    const socket = createConnection({ host: address, port, timeout: timeoutMs }).unref();
    const finish = (result: ProbeResult): void => {
      socket.destroy();
      resolve(result);
    };
    socket.on('connect', () => finish({ type: 'passed' }));
    socket.on('timeout', () => finish({ type: 'failed', cause: 'ETIMEDOUT' }));
    socket.on('error', (error) => {
      const cause = codeOf(error) ?? error.message;
      finish(LOCAL_ERRORS.includes(cause) ? { type: 'not_sent' } : { type: 'failed', cause });
    });
  });
}
