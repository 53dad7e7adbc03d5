import { createHash } from 'node:crypto';
import { type ApiClient, hasStatus } from '../cluster/api/client.ts';
import { describeDiagnostic, eventReasonOf, identityOf, type ObjectDiagnostic } from '../model/diagnostics.ts';
import { jitter } from '../util/wait.ts';

/** Well inside the hour for which the API server keeps an Event. */
const RENEW_MS = 20 * 60_000;
const MAX_MESSAGE = 1000;

interface StoredEvent {
  readonly metadata?: { readonly uid?: string };
  readonly count?: number;
  readonly lastTimestamp?: string;
}

/**
 * Makes sure that a diagnostic has a recent Event, and returns the time until the next check. Its name is a hash
 * of the diagnostic, so all nodes share one Event, and the first node that finds it old renews it.
 */
export async function keepEvent(
  client: ApiClient,
  diagnostic: ObjectDiagnostic,
  isFirstTry: boolean,
  signal: AbortSignal,
): Promise<number> {
  const { kind, namespace, name, uid } = diagnostic.object;
  const hash = createHash('sha256').update(identityOf(diagnostic)).digest('hex').slice(0, 16);
  const eventName = `${name.slice(0, 200).replace(/[.-]+$/, '')}.${hash}`;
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

  let event = await (isFirstTry ? create() : read()).catch((error) => {
    if (hasStatus(error, 409)) return read();
    if (hasStatus(error, 404) && !isFirstTry) return create();
    throw error;
  });
  // A time in the future counts too, since another node's clock may be wrong.
  if (Math.abs(Date.now() - Date.parse(event.lastTimestamp ?? now)) > RENEW_MS) {
    event = await client.json(path, {
      method: 'PATCH',
      body: { count: (event.count ?? 1) + 1, lastTimestamp: now },
      signal,
    });
  }
  // An offline yurthub echoes a write as if it had been made. Only the API server gives a UID.
  if (!event.metadata?.uid) throw new Error('the write was acknowledged but not stored');
  return jitter(RENEW_MS);
}
