import { describeRefusal, type Outcome, type Refusal } from '../model/decisions.ts';
import { describeProblem } from '../model/diagnostics.ts';
import type { Owner } from '../model/objects.ts';

/** Something that an object's owner should hear of, in a log line and an Event. */
export interface Finding {
  readonly owner: Owner;
  readonly reason: 'InvalidAnnotation' | 'SuspiciousAnnotation' | 'PortClash' | 'PortRefused' | 'PublishRangeFull';
  readonly message: string;
}

const REASONS: Readonly<Record<Refusal['cause'], Finding['reason']>> = {
  clash: 'PortClash',
  protected: 'PortRefused',
  listener: 'PortRefused',
  no_pool: 'PortRefused',
  range_full: 'PublishRangeFull',
};

/** By an identity that is the same on every node with that finding. */
export function findingsOf({ problems, refusals, pool }: Outcome): Map<string, Finding> {
  const findings = [
    ...problems.map((problem): Finding => {
      const reason = problem.severity === 'error' ? 'InvalidAnnotation' : 'SuspiciousAnnotation';
      return { owner: problem.owner, reason, message: describeProblem(problem) };
    }),
    ...refusals.map(
      (refusal): Finding => ({
        owner: refusal.claim.owner,
        reason: REASONS[refusal.cause],
        message: describeRefusal(refusal, pool),
      }),
    ),
  ];
  return new Map(
    findings.map((finding) => {
      const { kind, namespace, name, uid } = finding.owner;
      return [`${kind} ${namespace} ${name} ${uid} ${finding.message}`, finding];
    }),
  );
}
