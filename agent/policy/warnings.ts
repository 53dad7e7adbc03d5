// The annotation problems that show only on a given node, or with given flags.

import type { Closed, Decision } from '../model/decisions.ts';
import type { ObjectDiagnostic } from '../model/diagnostics.ts';
import { ANNOTATIONS, describeOwner } from '../model/objects.ts';
import { contains, formatPorts, formatSpan, type Span } from '../model/ports.ts';
import type { PolicySettings } from '../model/settings.ts';
import { caseFlaw } from './annotations/listen.ts';
import type { PodClaims, ServiceClaims } from './claims.ts';
import { annotationProblem } from './claims.ts';

export const KUBERNETES_NODE_PORTS: Span = { first: 30000, last: 32767 };

export function serviceProblems(
  claims: ServiceClaims,
  pool: string | undefined,
  settings: PolicySettings,
): readonly ObjectDiagnostic[] {
  const { service: owner, listen, requests } = claims;
  const miscased = listen && pool !== undefined && caseFlaw(listen, pool);
  if (!miscased && requests.length === 0) return claims.problems;

  const problems = [...claims.problems];
  if (miscased) problems.push(annotationProblem(owner, ANNOTATIONS.listen, miscased));
  const nodePorts = settings.guardRange === 'off' ? KUBERNETES_NODE_PORTS : settings.guardRange;
  const exposed = requests.filter(({ port, to }) => contains(nodePorts, port) && port !== to.nodePort);
  for (const { port, annotation } of exposed.slice(0, 10)) {
    problems.push(
      annotationProblem(owner, annotation, {
        severity: 'warning',
        cause: `port ${port} is inside the NodePort range ${formatSpan(nodePorts)}, where a later allocation could displace it`,
        fix: 'choose a port outside that range',
      }),
    );
  }
  return problems;
}

export function podProblems(
  { pod, publish, problems }: PodClaims,
  settings: PolicySettings,
): readonly ObjectDiagnostic[] {
  if (publish.length === 0 || settings.publishRange !== 'off') return problems;
  const cause = 'publishing is switched off';
  const fix = 'give the agent a --publish-range';
  return [...problems, annotationProblem(pod, ANNOTATIONS.publish, { severity: 'warning', cause, fix })];
}

export function udpReuse(closed: Closed, holder: Decision | undefined, pool: string | undefined): ObjectDiagnostic[] {
  if (closed.protocol !== 'udp' || closed.kind !== 'nodePort' || holder?.kind !== 'requested') return [];
  const { owner } = holder;
  return [
    {
      code: 'annotation',
      object: owner,
      pool: pool ?? null,
      subject: ANNOTATIONS.ports in owner.annotations ? ANNOTATIONS.ports : ANNOTATIONS.stunnerPorts,
      severity: 'warning',
      cause: `${formatPorts(closed)} is the NodePort of ${describeOwner(closed.owner)}, and though that is closed there, kube-proxy still clears the UDP flows on its number`,
      fix: 'choose another port',
    },
  ];
}
