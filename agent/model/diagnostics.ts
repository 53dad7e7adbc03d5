import type { ObjectRef } from './objects.ts';

/** Something that a person should hear of. Logs, Events and commands all make their text from it, last. */
export interface Diagnostic {
  /** An error voids something; a warning changes nothing. */
  readonly severity: 'error' | 'warning' | 'note';
  /** Stable, since `plan -o json` prints it. */
  readonly code: string;
  readonly object?: ObjectRef;
  /** The annotation, field or claim that it is about. */
  readonly subject?: string;
  /** Set when it holds for one pool only. Null stands for the nodes in no pool. */
  readonly pool?: string | null;
  readonly cause: string;
  readonly fix: string;
}

export type ObjectDiagnostic = Diagnostic & { readonly object: ObjectRef };

/** Names the pool and never the node, so that every node of a pool says the same. */
export function describeDiagnostic({ subject, pool, cause, fix }: Diagnostic): string {
  const topic = [subject, pool !== undefined && describePool(pool ?? undefined)].filter(Boolean).join(' ');
  return `${topic && `${topic}: `}${cause}${fix && `; ${fix}`}`;
}

export function describePool(pool: string | undefined): string {
  return pool === undefined ? 'on nodes in no pool' : `in pool ${pool}`;
}

const EVENT_REASONS: Readonly<Record<string, string>> = {
  clash: 'PortClash',
  protected: 'PortRefused',
  listener: 'PortRefused',
  no_pool: 'PortRefused',
  range_full: 'PublishRangeFull',
  invalid_policy: 'InvalidPolicy',
  closed_by_policy: 'ClosedByPolicy',
  fallen_back: 'FallenBack',
  no_backends: 'NoBackends',
  all_probes_fail: 'AllProbesFail',
  limit: 'LimitExceeded',
};

/** The `reason` of its Event and of its log line. */
export function eventReasonOf({ code, severity }: Diagnostic): string {
  return EVENT_REASONS[code] ?? (severity === 'error' ? 'InvalidAnnotation' : 'SuspiciousAnnotation');
}

/** The same on every node that has this diagnostic. */
export function identityOf(diagnostic: ObjectDiagnostic): string {
  const { kind, namespace, name, uid } = diagnostic.object;
  return `${kind} ${namespace} ${name} ${uid} ${describeDiagnostic(diagnostic)}`;
}
