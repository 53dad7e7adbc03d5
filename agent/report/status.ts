// Builds the `Status` that the agent serves on its socket.
import { portKey } from '../model/ports.ts';
import type { Settings } from '../model/settings.ts';
import { type Status, viewNode } from '../model/status.ts';
import { VERSION } from '../util/version.ts';
import { type Reporter, secondsSince } from './reporter.ts';

export interface StatusContext {
  readonly settings: Settings;
  readonly reporter: Reporter;
  readonly saver: { readonly savedAt: Date | undefined };
  /** Only for what changes in the kernel without a sync. */
  readonly dataplane: {
    readonly guard: { readonly active: boolean };
    readonly attempts: { perPort(): Promise<ReadonlyMap<number, number>> };
    collectAttempts(): Promise<void>;
  };
}

export async function statusOf({ settings, dataplane, reporter, saver }: StatusContext): Promise<Status> {
  const attempts = await dataplane.attempts.perPort().catch(() => undefined);
  const { enforced, offline, lastSync, history } = reporter;
  const view = enforced
    ? viewNode(enforced, (decision) => ({
        since: history.since(decision).toISOString(),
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
    snapshotAgeSeconds: saver.savedAt ? Math.round(secondsSince(saver.savedAt)) : null,
    ...view,
  };
}
