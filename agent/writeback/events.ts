import { createHash } from 'node:crypto';
import { type ApiClient, hasStatus } from '../cluster/api/client.ts';
import { describeDiagnostic, eventReasonOf, type ObjectDiagnostic } from '../model/diagnostics.ts';
import { jitter } from '../util/wait.ts';

/** Well inside the hour for which the API server keeps an Event. */
const REFRESH_MS = 20 * 60_000;
const MAX_MESSAGE = 1000;

interface StoredEvent {
  readonly metadata?: { readonly uid?: string };
  readonly count?: number;
  readonly lastTimestamp?: string;
}

/**
 * Makes sure that a diagnostic has a recent Event, and returns when to look again. The name is a hash of the
 * diagnostic, so a thousand nodes make one Event, and the first to see it ageing refreshes it for all.
 */
export async function keepEvent(
  client: ApiClient,
  diagnostic: ObjectDiagnostic,
  id: string,
  first: boolean,
  signal: AbortSignal,
  refreshMs = REFRESH_MS,
): Promise<number> {
  const { kind, namespace, name, uid } = diagnostic.object;
  const eventName = `${name.slice(0, 200).replace(/[.-]+$/, '')}.${createHash('sha256').update(id).digest('hex').slice(0, 16)}`;
  const collection = `/api/v1/namespaces/${namespace}/events`;
  const path = `${collection}/${eventName}`;
  const now = new Date().toISOString().replace(/\.\d+/, '');
  const body = {
    apiVersion: 'v1',
    kind: 'Event',
    metadata: { namespace, name: eventName },
    involvedObject: { apiVersion: 'v1', kind, namespace, name, uid },
    type: 'Warning',
    reason: eventReasonOf(diagnostic),
    message: describeDiagnostic(diagnostic).slice(0, MAX_MESSAGE),
    source: { component: 'poolport' },
    reportingComponent: 'poolport',
    count: 1,
    firstTimestamp: now,
    lastTimestamp: now,
  };
  const create = (): Promise<StoredEvent> => client.json(collection, { method: 'POST', body, signal });
  const read = (): Promise<StoredEvent> => client.json(path, { signal });

  let event = await (first ? create() : read()).catch((error) => {
    if (hasStatus(error, 409)) return read();
    if (hasStatus(error, 404) && !first) return create();
    throw error;
  });
  // Either way round, since some node's clock may be far off.
  if (Math.abs(Date.now() - Date.parse(event.lastTimestamp ?? now)) > refreshMs) {
    event = await client.json(path, {
      method: 'PATCH',
      body: { count: (event.count ?? 1) + 1, lastTimestamp: now },
      signal,
    });
  }
  // An offline yurthub echoes a write as if it had been made. Only the API server gives a UID.
  if (!event.metadata?.uid) throw new Error('the write was acknowledged but not stored');
  return jitter(refreshMs);
}
