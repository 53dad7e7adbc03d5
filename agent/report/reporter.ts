// Turns what the reconciler did into logs, metrics, Events and the published annotation.
import type { Logger } from 'pino';
import type { SourceMonitor } from '../cluster/source.ts';
import type { Sync } from '../dataplane/dataplane.ts';
import type { Desired } from '../dataplane/render/ruleset.ts';
import type { Outcome } from '../model/decisions.ts';
import { describeOwner, type Node } from '../model/objects.ts';
import type { Mode, Settings } from '../model/settings.ts';
import { poolOf } from '../policy/listening.ts';
import type { ApiWriter } from '../writeback/api-writer.ts';
import { corrections } from '../writeback/published.ts';
import { type Finding, findingsOf } from './findings.ts';
import { PortHistory } from './history.ts';
import { type Metrics, REFUSALS, SEVERITIES, STATES } from './metrics.ts';

export interface ReporterContext {
  readonly settings: Settings;
  readonly log: Logger;
  readonly metrics: Metrics;
  /** Missing with `--manifests`. */
  readonly writer: ApiWriter | undefined;
  /** When the snapshot that the agent started from was written. */
  readonly snapshotTime: Date | undefined;
}

export class Reporter {
  readonly history: PortHistory;
  /** What is in the kernel. Missing before the first sync, and while off. */
  desired: Desired | undefined;
  mode: Mode;
  pool: string | undefined;
  lastSync: Date | undefined;
  readonly #context: ReporterContext;
  #findings = new Map<string, Finding>();
  #source: 'loading' | 'live' | 'failing' = 'loading';
  /** When the data being served was last known to be current. Missing while it is. */
  #currentAt: Date | undefined;
  #announced: string | undefined;

  constructor(context: ReporterContext) {
    this.#context = context;
    this.history = new PortHistory(context.log);
    this.mode = context.settings.mode;
    this.#currentAt = context.snapshotTime;
    context.metrics.nodeInfo.set({ node: context.settings.nodeName, pool: '', mode: this.mode }, 1);
  }

  get offline(): boolean {
    return this.#source === 'failing' || (this.#source === 'loading' && this.desired !== undefined);
  }

  /** Never negative, though a node without a clock may boot into the past. */
  get dataAgeSeconds(): number {
    return this.offline && this.#currentAt ? Math.max(0, (Date.now() - this.#currentAt.getTime()) / 1000) : 0;
  }

  sourceIs(state: 'loading' | 'live' | 'failing'): void {
    if (state === 'live') this.#currentAt = undefined;
    else if (this.#source === 'live') this.#currentAt = new Date();
    this.#source = state;
  }

  synced({ kind, added, deleted }: Sync, started: number, changedAt: number | undefined): void {
    const { metrics, log } = this.#context;
    const now = performance.now();
    this.lastSync = new Date();
    metrics.syncs.inc({ kind, result: 'success' });
    metrics.syncSeconds.observe({ kind }, (now - started) / 1000);
    if (changedAt !== undefined) metrics.latencySeconds.observe((now - changedAt) / 1000);
    metrics.lastSync.set(this.lastSync.getTime() / 1000);
    metrics.elements.inc({ operation: 'add' }, added);
    metrics.elements.inc({ operation: 'delete' }, deleted);
    log[kind === 'full' ? 'info' : 'debug']({ kind, added, deleted, ms: Math.round(now - started) }, 'synced');
  }

  syncFailed(kind: Sync['kind']): void {
    this.#context.metrics.syncs.inc({ kind, result: 'failure' });
  }

  decided(desired: Desired, mode: Mode): void {
    const { settings, writer, log, snapshotTime } = this.#context;
    if (this.#announced === undefined && this.#source !== 'live') {
      const ageSeconds = Math.max(0, Math.round((Date.now() - (snapshotTime?.getTime() ?? 0)) / 1000));
      log.warn({ savedAt: snapshotTime, ageSeconds }, 'starting from the snapshot, until the cluster can be read');
    }
    this.desired = desired;
    this.#show(desired.outcome, desired.outcome.pool, mode);
    const publishing = mode === 'enforce' && settings.publishRange !== 'off';
    writer?.published.want(publishing ? corrections(desired) : new Map());
  }

  switchedOff(node: Node | undefined): void {
    this.desired = undefined;
    this.#show(undefined, node && poolOf(node, this.#context.settings.poolLabel), 'off');
    this.#context.writer?.published.want(new Map());
  }

  #show(outcome: Outcome | undefined, pool: string | undefined, mode: Mode): void {
    const { settings, metrics, log, writer } = this.#context;
    this.mode = mode;
    this.pool = pool;
    if (this.#announced !== `${pool} ${mode}`) {
      this.#announced = `${pool} ${mode}`;
      log.info({ pool: pool ?? null, mode }, `mode ${mode}, in ${pool === undefined ? 'no pool' : `pool ${pool}`}`);
      metrics.nodeInfo.reset();
      metrics.nodeInfo.set({ node: settings.nodeName, pool: pool ?? '', mode }, 1);
    }

    const { decisions = [], problems = [], refusals = [] } = outcome ?? {};
    this.history.update(decisions);
    const ports = { closed: 0, open: 0, forwarded: 0 };
    for (const { state, first, last } of decisions) ports[state] += last - first + 1;
    for (const state of STATES) metrics.ports.set({ state }, ports[state]);
    for (const severity of SEVERITIES)
      metrics.problems.set({ severity }, problems.filter((one) => one.severity === severity).length);
    for (const reason of REFUSALS)
      metrics.refusals.set({ reason }, refusals.filter(({ cause }) => cause === reason).length);

    const findings = outcome ? findingsOf(outcome) : new Map<string, Finding>();
    for (const [id, { owner, reason, message }] of findings) {
      if (!this.#findings.has(id)) log.warn({ object: describeOwner(owner), reason }, message);
    }
    this.#findings = findings;
    writer?.events.want(findings);
  }
}

export function sourceMonitor({ watchUp, watchLists, watchErrors }: Metrics): SourceMonitor {
  return {
    listed: (resource) => watchLists.inc({ resource }),
    healthy: (resource) => watchUp.set({ resource }, 1),
    failed: (resource) => {
      watchUp.set({ resource }, 0);
      watchErrors.inc({ resource });
    },
  };
}
