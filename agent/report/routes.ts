import type { Parts, Reconciler } from '../daemon/reconciler.ts';
import { backendsOf } from '../dataplane/conntrack/flow-judge.ts';
import type { Desired } from '../dataplane/render/ruleset.ts';
import { familyOf } from '../model/addresses.ts';
import type { Forwarded } from '../model/decisions.ts';
import { portKey } from '../model/ports.ts';
import { type PortStatus, STATUS_PATH, type Status, viewDecision, viewProblem, viewRefusal } from '../model/status.ts';
import { VERSION } from '../util/version.ts';
import type { Metrics } from './metrics.ts';
import type { Answer, Routes } from './servers.ts';

/** A scrape must not hang with nft. */
const COUNTER_WAIT_MS = 1000;

/** On the network. Nothing here names a Service or a port. */
export function publicRoutes(reconciler: Reconciler, { dataplane, reporter }: Parts, metrics: Metrics): Routes {
  const check = (ok: boolean, trouble: string): Answer =>
    ok ? { body: 'ok\n' } : { status: 503, body: `${trouble}\n` };
  return {
    '/healthz': () => check(reconciler.healthy, 'syncs keep failing'),
    '/readyz': () => check(reconciler.ready, 'the first sync is not in the kernel yet'),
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
export function privateRoutes(reconciler: Reconciler, parts: Parts): Routes {
  return {
    [STATUS_PATH]: async () => ({ type: 'application/json', body: JSON.stringify(await statusOf(reconciler, parts)) }),
  };
}

async function statusOf(reconciler: Reconciler, { settings, dataplane, reporter, saver }: Parts): Promise<Status> {
  const attempts = await dataplane.attempts.perPort().catch(() => undefined);
  const { desired, pool, mode, offline, lastSync, history } = reporter;
  const { decisions = [], shadowed = [], withheld = [], refusals = [], problems = [] } = desired?.outcome ?? {};
  const ports = decisions.map(
    (decision): PortStatus => ({
      ...viewDecision(decision),
      since: (history.since(decision) ?? new Date()).toISOString(),
      backends: desired && decision.state === 'forwarded' ? backendNames(decision, desired) : undefined,
      attempts:
        attempts && decision.state === 'closed'
          ? (attempts.get(portKey(decision.protocol, decision.first)) ?? 0)
          : undefined,
    }),
  );
  return {
    version: VERSION,
    node: settings.nodeName,
    pool: pool ?? null,
    mode,
    ready: reconciler.ready,
    offline,
    closed: reconciler.program.closed,
    guard: { range: settings.guardRange === 'off' ? null : settings.guardRange, active: dataplane.guard.active },
    markBit: settings.markBit,
    nodeportAddresses: settings.nodeportAddresses,
    lastSync: lastSync?.toISOString() ?? null,
    snapshotAgeSeconds: saver.savedAt ? Math.max(0, Math.round((Date.now() - saver.savedAt.getTime()) / 1000)) : null,
    ports: ports.sort((a, b) => a.first - b.first),
    shadowed: shadowed.map(viewDecision),
    withheld: withheld.map(viewDecision),
    refusals: refusals.map((refusal) => viewRefusal(refusal, pool)),
    problems: problems.map(viewProblem),
  };
}

function backendNames(decision: Forwarded, desired: Desired): string[] {
  const names = backendsOf(decision, desired).map(({ address, port }) => {
    if (port === 0) return address;
    return familyOf(address) === 6 ? `[${address}]:${port}` : `${address}:${port}`;
  });
  return [...new Set(names)];
}
