// Wires the agent's parts together and runs their loops.
import { setMaxListeners } from 'node:events';
import { type Logger, pino } from 'pino';
import { ApiClient } from '../cluster/api/client.ts';
import { ApiSource } from '../cluster/api/source.ts';
import type { Source, SourceContext } from '../cluster/source.ts';
import { ClusterStore } from '../cluster/store.ts';
import { Dataplane } from '../dataplane/dataplane.ts';
import { watchForDrift } from '../dataplane/drift.ts';
import { probeFeatures } from '../dataplane/nft/features.ts';
import { hostListeners } from '../host/proc.ts';
import { HostWatcher } from '../host/watcher.ts';
import type { Settings } from '../model/settings.ts';
import { socketIn } from '../model/status.ts';
import { decide } from '../policy/decide.ts';
import { Metrics } from '../report/metrics.ts';
import { Reporter, sourceMonitor } from '../report/reporter.ts';
import { privateRoutes, publicRoutes } from '../report/routes.ts';
import { serve } from '../report/servers.ts';
import { lockStateDir } from '../state/lock.ts';
import { Saver } from '../state/saver.ts';
import { Fatal, messageOf } from '../util/errors.ts';
import { VERSION } from '../util/version.ts';
import { Wakeup } from '../util/wait.ts';
import { ApiWriter } from '../writeback/api-writer.ts';
import { Memory } from './memory.ts';
import { ModeSwitch } from './mode.ts';
import { Planner } from './planner.ts';
import { type Parts, Reconciler } from './reconciler.ts';

/** Returns when the signal aborts. The table stays in the kernel. */
export async function runAgent(settings: Settings, signal: AbortSignal): Promise<void> {
  setMaxListeners(0, signal);
  const log = pino({
    level: settings.logLevel,
    base: { node: settings.nodeName },
    timestamp: pino.stdTimeFunctions.isoTime,
  });
  const client = settings.manifests === undefined ? await ApiClient.connect(settings) : undefined;
  const unlocked = lockStateDir(settings.stateDir);
  const probe = probeFeatures();
  log.info({ version: VERSION, source: client?.server ?? settings.manifests }, 'starting');
  if (unlocked !== undefined) log.warn(`cannot lock ${settings.stateDir} against a second agent (${unlocked})`);

  const metrics = new Metrics();
  const writer = client && new ApiWriter(client, metrics, log);
  const parts = await assemble(settings, log, metrics, client, writer, () => reconciler.saving());
  const reconciler: Reconciler = new Reconciler(parts);
  // The lists are the slow part of a start, so they do not wait for the probe.
  const reading = parts.source.run(signal);
  const unfit = await probe;
  if (unfit !== undefined) throw new Fatal(unfit);
  await serve(settings.httpAddress, publicRoutes(reconciler, parts, metrics), signal).catch((error) => {
    throw new Fatal(`cannot serve metrics (${messageOf(error)}); stop what holds the port, or change --http-address`);
  });
  await serve({ path: socketIn(settings.stateDir) }, privateRoutes(reconciler, parts), signal).catch((error) => {
    log.warn(`"poolport status" and "explain" will not work (${messageOf(error)}); make --state-dir writable`);
  });

  const { host, modes, dataplane, saver, wakeup } = parts;
  const { auditInterval } = settings;
  await Promise.all([
    reading,
    reconciler.run(signal),
    dataplane.run(signal),
    watchForDrift(dataplane, { auditInterval, log, found: ({ kind }) => metrics.drift.inc({ kind }) }, signal),
    host.run(signal),
    modes.watchFile(() => wakeup.notify(), signal),
    saver.run(signal),
    writer?.run(signal),
  ]);
  dataplane.close();
  log.info('stopped; the table stays in force');
}

async function assemble(
  settings: Settings,
  log: Logger,
  metrics: Metrics,
  client: ApiClient | undefined,
  writer: ApiWriter | undefined,
  collect: Reconciler['saving'],
): Promise<Parts> {
  const { nodeName, poolLabel, stateDir, guardTimeout } = settings;
  const wakeup = new Wakeup();
  const wake = (): void => wakeup.notify();
  const store = new ClusterStore(wake);
  const memory = new Memory(settings, store, log);
  const source = await openSource(settings, client, {
    store,
    nodeName,
    poolLabel,
    log,
    monitor: sourceMonitor(metrics),
  });
  const host = new HostWatcher(memory.cni, log, wake);
  await host.readIpvs();
  const planner = new Planner({ settings, store, source, host, rebooted: memory.addressesPredateBoot });
  const dataplane = new Dataplane({
    log,
    identity: JSON.stringify([memory.bootId, VERSION, settings]),
    guardTimeout,
    attempted: (by, protocol, count) => metrics.attempts.inc({ by, protocol }, count),
    swept: (result) => metrics.sweeps.inc({ result }),
    wake,
  });
  const { snapshot } = memory;
  planner.leases = snapshot?.state.leases;
  if (snapshot?.state.enforcing && snapshot.state.bootId === memory.bootId) {
    const { node, leases } = snapshot.state;
    dataplane.recall(decide(planner.claims(), { node, settings, listeners: await hostListeners(), leases }).decisions);
  }
  const reporter = new Reporter({ settings, log, metrics, writer, snapshotTime: snapshot?.savedAt });
  const saver = new Saver(
    { directory: stateDir, log, collect, wrote: (result) => metrics.snapshotWrites.inc({ result }) },
    snapshot,
  );
  return {
    settings,
    log,
    wakeup,
    store,
    source,
    memory,
    host,
    modes: new ModeSwitch(settings, log),
    planner,
    dataplane,
    reporter,
    saver,
  };
}

async function openSource(settings: Settings, client: ApiClient | undefined, context: SourceContext): Promise<Source> {
  if (client !== undefined) {
    const watchPods = settings.hostPorts === 'on' || settings.publishRange !== 'off';
    return new ApiSource(client, context, { watchPods, watchTimeout: settings.watchTimeout });
  }
  const { ManifestSource } = await import('../cluster/manifests/source.ts');
  return new ManifestSource(settings.manifests ?? '', context);
}
