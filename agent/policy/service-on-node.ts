// What one Service asks of one node, before it meets any other claim.

import type { Claim, Closed, Decision, Forwarded, Refusal, ServiceTarget } from '../model/decisions.ts';
import type { ObjectDiagnostic } from '../model/diagnostics.ts';
import type { Node, Service } from '../model/objects.ts';
import { poolOf } from '../model/objects.ts';
import { covers, onePort, type Ports } from '../model/ports.ts';
import type { PolicySettings } from '../model/settings.ts';
import { compact } from '../util/collections.ts';
import type { ServiceClaims } from './claims.ts';
import { type Listening, listening } from './listening.ts';
import { serviceProblems } from './warnings.ts';

export interface ServiceOnNode extends Listening {
  readonly service: Service;
  /** Its NodePorts and health-check port. */
  readonly allocated: readonly Decision[];
  /** Its requested ports and ranges: closed where the Service is. */
  readonly asked: readonly (Forwarded | Closed)[];
  readonly wantsForwarding: boolean;
  readonly refusals: readonly Refusal[];
  readonly problems: readonly ObjectDiagnostic[];
}

const remembered = new WeakMap<
  ServiceClaims,
  ServiceOnNode & { readonly node: Node; readonly settings: PolicySettings }
>();

/** Remembered, so that a pass over thousands of unchanged Services makes no new decisions, and so little garbage. */
export function serviceOnNode(claims: ServiceClaims, node: Node, settings: PolicySettings): ServiceOnNode {
  const known = remembered.get(claims);
  if (known?.node === node && known.settings === settings) return known;

  const { service } = claims;
  const pool = poolOf(node, settings.poolLabel);
  const here = listening(claims, node, settings);
  const refusals: Refusal[] = [];
  const allocated = compact(allocatedPorts(claims, here, settings, refusals));
  const asked = compact(askedPorts(claims, here, pool, refusals));
  const onNode = {
    node,
    settings,
    service,
    open: here.open,
    reason: here.reason,
    named: here.named,
    allocated,
    asked,
    wantsForwarding: [...allocated, ...asked].some(({ state }) => state === 'forwarded'),
    refusals: compact(refusals),
    problems: serviceProblems(claims, pool, settings),
  };
  remembered.set(claims, onNode);
  return onNode;
}

function allocatedPorts(
  claims: ServiceClaims,
  here: Listening,
  settings: PolicySettings,
  refusals: Refusal[],
): Decision[] {
  const { service, scope, ranges } = claims;
  const { open, reason } = here;
  // kube-proxy would choose a backend of its own, and a Service with ranges needs one backend per client.
  const forward =
    open && (scope !== 'cluster' || ranges.length > 0 || (settings.serve === 'all' && !service.otherProxy));
  const left = (kind: Claim['kind'], { protocol, first, last }: Ports): Decision => ({
    protocol,
    first,
    last,
    kind,
    owner: service,
    state: open ? 'open' : 'closed',
    reason,
  });

  const decisions: Decision[] = [];
  for (const port of service.ports) {
    if (port.nodePort === undefined) continue;
    const ports = onePort(port.protocol, port.nodePort);
    const barred = forward && covers(settings.protectedPorts, port.protocol, port.nodePort);
    if (barred) refusals.push({ claim: left('nodePort', ports), cause: 'protected' });
    decisions.push(
      forward && !barred
        ? forwarded('nodePort', ports, reason, { kind: 'service', service, scope, port })
        : left('nodePort', ports),
    );
  }
  if (service.healthCheckNodePort !== undefined)
    decisions.push(left('healthCheck', onePort('tcp', service.healthCheckNodePort)));
  return decisions;
}

function askedPorts(
  claims: ServiceClaims,
  { open, reason }: Listening,
  pool: string | undefined,
  refusals: Refusal[],
): (Forwarded | Closed)[] {
  const { service, scope, requests, ranges, listen } = claims;
  const asked = [
    ...requests
      .filter(({ port, to }) => port !== to.nodePort)
      .map(({ port, to }) =>
        forwarded('requested', onePort(to.protocol, port), reason, { kind: 'service', service, scope, port: to }),
      ),
    ...ranges.map((range) => forwarded('range', range, reason, { kind: 'service', service, scope })),
  ];
  if (!open)
    return asked.map(({ protocol, first, last, kind }) => ({
      protocol,
      first,
      last,
      kind,
      owner: service,
      state: 'closed',
      reason,
    }));
  // All pools' requests would clash on a node without a pool.
  if (pool !== undefined || listen === undefined) return asked;
  for (const claim of asked) refusals.push({ claim, cause: 'no_pool' });
  return [];
}

function forwarded(
  kind: Claim['kind'],
  { protocol, first, last }: Ports,
  reason: string,
  target: ServiceTarget,
): Forwarded {
  return { protocol, first, last, kind, owner: target.service, state: 'forwarded', reason, target };
}
