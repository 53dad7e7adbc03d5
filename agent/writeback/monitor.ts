import type { Logger } from 'pino';
import { hasStatus } from '../cluster/api/client.ts';
import { messageOf } from '../util/errors.ts';
import { LogOnce } from '../util/log-once.ts';
import { printable } from '../util/text.ts';

const WRITES = {
  event: { what: 'an Event', right: 'create, get and patch on events' },
  published: { what: 'poolport.dev/published', right: 'patch on pods, or set --publish-range=off' },
  report: {
    what: 'the PortReport',
    right:
      'create and patch on portreports to a token that is bound to this node, as the chart does, or set --report=off',
  },
} as const;

export type WriteKind = keyof typeof WRITES;

export interface MonitorContext {
  readonly log: Logger;
  wrote(kind: WriteKind, result: 'success' | 'failure'): void;
}

/** Runs one write, and passes on its result or error. */
export type Monitored = <T>(write: () => Promise<T>, signal: AbortSignal) => Promise<T>;

/** Counts the writes of one kind, and logs each cause of failure once. */
export function monitor(kind: WriteKind, { log, wrote }: MonitorContext): Monitored {
  const warning = new LogOnce((message) => log.warn(printable(message)));
  let failure: { readonly fix: string; readonly message: string } | undefined;
  return async (write, signal) => {
    try {
      const result = await write();
      failure = undefined;
      return result;
    } catch (error) {
      const fix = fixFor(kind, error);
      // The server's message names the object, so only a new fix makes a new line.
      if (fix !== failure?.fix)
        failure = { fix, message: `cannot write ${WRITES[kind].what} (${messageOf(error)}); ${fix}` };
      throw error;
    } finally {
      wrote(kind, failure ? 'failure' : 'success');
      if (!signal.aborted) warning.set(failure?.message);
    }
  };
}

function fixFor(kind: WriteKind, error: unknown): string {
  if (hasStatus(error, 403)) return `grant ${WRITES[kind].right}`;
  if (kind === 'report' && hasStatus(error, 404)) return 'upgrade the chart to install its CRD, or set --report=off';
  return 'retrying';
}
