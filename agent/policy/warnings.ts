// The annotation problems that show only on a given node, or with given flags.

import type { Closed, Decision, PolicySettings } from '../model/decisions.ts';
import { describePool, type Problem } from '../model/diagnostics.ts';
import { ANNOTATIONS, describeOwner } from '../model/objects.ts';
import { contains, formatPorts, formatSpan, type Span } from '../model/ports.ts';
import { caseFlaw } from './annotations/listen.ts';
import type { PodClaims, ServiceClaims } from './claims.ts';

export const KUBERNETES_NODE_PORTS: Span = { first: 30000, last: 32767 };

export function serviceProblems(
  claims: ServiceClaims,
  pool: string | undefined,
  settings: PolicySettings,
): readonly Problem[] {
  const { service: owner, listen, requests } = claims;
  const miscased = listen && pool !== undefined && caseFlaw(listen, pool);
  if (!miscased && requests.length === 0) return claims.problems;

  const problems = [...claims.problems];
  if (miscased) problems.push({ ...miscased, owner, annotation: ANNOTATIONS.listen });
  const nodePorts = settings.guardRange === 'off' ? KUBERNETES_NODE_PORTS : settings.guardRange;
  const exposed = requests.filter(({ port, to }) => contains(nodePorts, port) && port !== to.nodePort);
  for (const { port, annotation } of exposed.slice(0, 10)) {
    problems.push({
      owner,
      annotation,
      severity: 'warning',
      cause: `port ${port} is inside the NodePort range ${formatSpan(nodePorts)}, where a later allocation could displace it`,
      fix: 'choose a port outside that range',
    });
  }
  return problems;
}

export function podProblems({ pod, publish, problems }: PodClaims, settings: PolicySettings): readonly Problem[] {
  if (publish.length === 0 || settings.publishRange !== 'off') return problems;
  const cause = 'publishing is switched off';
  const fix = 'give the agent a --publish-range';
  return [...problems, { owner: pod, annotation: ANNOTATIONS.publish, severity: 'warning', cause, fix }];
}

export function udpReuse(closed: Closed, holder: Decision | undefined, pool: string | undefined): Problem[] {
  if (closed.protocol !== 'udp' || closed.kind !== 'nodePort' || holder?.kind !== 'requested') return [];
  const { owner } = holder;
  return [
    {
      owner,
      annotation: ANNOTATIONS.ports in owner.annotations ? ANNOTATIONS.ports : ANNOTATIONS.stunnerPorts,
      severity: 'warning',
      cause: `${formatPorts(closed)} is the NodePort of ${describeOwner(closed.owner)}, and though that is closed ${describePool(pool)}, kube-proxy still clears the UDP flows on its number`,
      fix: 'choose another port',
    },
  ];
}
