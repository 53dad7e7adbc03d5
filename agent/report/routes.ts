import { portKey } from '../model/ports.ts';
import type { Settings } from '../model/settings.ts';
import { STATUS_PATH, type Status, viewNode } from '../model/status.ts';
import { VERSION } from '../util/version.ts';
import type { Metrics } from './metrics.ts';
import type { Reporter } from './reporter.ts';
import type { Answer, Routes } from './servers.ts';

/** A scrape must not hang with nft. */
const COUNTER_WAIT_MS = 1000;

export interface RouteContext {
  readonly settings: Settings;
  readonly metrics: Metrics;
  readonly reporter: Reporter;
  readonly reconciler: { readonly healthy: boolean };
  readonly saver: { readonly savedAt: Date | undefined };
  readonly dataplane: {
    readonly withoutBackends: number;
    readonly guard: { readonly active: boolean };
    readonly attempts: { perPort(): Promise<ReadonlyMap<number, number>> };
    collectAttempts(): Promise<void>;
  };
}

/** On the network. Nothing here names a Service or a port. */
export function publicRoutes({ reconciler, dataplane, reporter, metrics }: RouteContext): Routes {
  const check = (ok: boolean, trouble: string): Answer =>
    ok ? { body: 'ok\n' } : { status: 503, body: `${trouble}\n` };
  return {
    '/healthz': () => check(reconciler.healthy, 'syncs keep failing'),
    '/readyz': () => check(reporter.enforced !== undefined, 'the first sync is not in the kernel yet'),
    '/metrics': async () => {
      const patience = new Promise((resolve) => setTimeout(resolve, COUNTER_WAIT_MS).unref());
      await Promise.race([dataplane.collectAttempts(), patience]);
      metrics.withoutBackends.set(dataplane.withoutBackends);
      metrics.guardActive.set(Number(dataplane.guard.active));
      metrics.offline.set(Number(reporter.offline));
      metrics.snapshotAge.set(reporter.dataAgeSeconds);
      return { type: metrics.contentType, body: await metrics.render() };
    },
  };
}

/** On the socket in the state directory. */
export function privateRoutes(context: RouteContext): Routes {
  return { [STATUS_PATH]: async () => ({ type: 'application/json', body: JSON.stringify(await statusOf(context)) }) };
}

async function statusOf({ settings, dataplane, reporter, saver }: RouteContext): Promise<Status> {
  const attempts = await dataplane.attempts.perPort().catch(() => undefined);
  const { enforced, offline, lastSync, history } = reporter;
  const view = enforced
    ? viewNode(enforced, (decision) => ({
        since: (history.since(decision) ?? new Date()).toISOString(),
        attempts:
          attempts && decision.state === 'closed'
            ? (attempts.get(portKey(decision.protocol, decision.first)) ?? 0)
            : undefined,
      }))
    : { node: settings.nodeName, pool: null, ports: [], shadowed: [], withheld: [], refusals: [], problems: [] };
  return {
    version: VERSION,
    mode: enforced?.mode ?? settings.mode,
    ready: enforced !== undefined,
    offline,
    closed: (enforced?.rules ?? settings).closed,
    guard: { range: settings.guardRange === 'off' ? null : settings.guardRange, active: dataplane.guard.active },
    markBit: settings.markBit,
    nodeportAddresses: settings.nodeportAddresses,
    lastSync: lastSync?.toISOString() ?? null,
    snapshotAgeSeconds: saver.savedAt ? Math.max(0, Math.round((Date.now() - saver.savedAt.getTime()) / 1000)) : null,
    ...view,
  };
}
