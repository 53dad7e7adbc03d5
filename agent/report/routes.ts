import { STATUS_PATH } from '../model/status.ts';
import type { Clock } from '../util/clock.ts';
import type { Metrics } from './metrics.ts';
import type { Reply, Routes } from './servers.ts';
import { type StatusContext, statusOf } from './status.ts';

/** A scrape must not hang with nft. */
const COUNTER_WAIT_MS = 1000;

export interface RouteContext extends StatusContext {
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly reconciler: { readonly healthy: boolean };
}

/** On the network. Nothing here names a Service or a port. */
export function publicRoutes({ clock, reconciler, dataplane, reporter, metrics }: RouteContext): Routes {
  const check = (ok: boolean, trouble: string): Reply =>
    ok ? { body: 'ok\n' } : { status: 503, body: `${trouble}\n` };
  return {
    '/healthz': () => check(reconciler.healthy, 'syncs keep failing'),
    '/readyz': () => check(reporter.enforced !== undefined, 'the first sync is not in the kernel yet'),
    '/metrics': async () => {
      await Promise.race([
        dataplane.collectAttempts(),
        new Promise<void>((done) => clock.after(COUNTER_WAIT_MS, done)),
      ]);
      if (reporter.enforced) metrics.show(reporter.enforced);
      metrics.guardActive.set(Number(dataplane.guard.active));
      metrics.offline.set(Number(reporter.offline));
      metrics.snapshotAge.set(reporter.dataAgeSeconds);
      return { type: metrics.registry.contentType, body: await metrics.render() };
    },
  };
}

/** On the socket in the state directory. */
export function privateRoutes(context: RouteContext): Routes {
  return { [STATUS_PATH]: async () => ({ type: 'application/json', body: JSON.stringify(await statusOf(context)) }) };
}
