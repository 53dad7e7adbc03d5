// Claims become decisions. The whole pass runs on every change, strongest claims first,
// so the outcome never depends on the order of events:
//
//   open NodePorts > hostPorts > published ports > requested ports > ranges > closed ports

import type { Closed, Decision, Leases, Outcome } from '../model/decisions.ts';
import type { ObjectDiagnostic } from '../model/diagnostics.ts';
import { keyOf, type Node, oldestFirst, type Pod, poolOf, type Service } from '../model/objects.ts';
import { onePort, type Ports, portKey } from '../model/ports.ts';
import type { PolicySettings } from '../model/settings.ts';
import { Arbiter } from './arbiter.ts';
import type { Claims } from './claims.ts';
import { NO_LEASES, publish } from './publishing.ts';
import { type ServiceOnNode, serviceOnNode } from './service-on-node.ts';
import { podProblems, udpReuse } from './warnings.ts';

export interface Situation {
  readonly node: Node;
  readonly settings: PolicySettings;
  /** Ports that host processes listen on, loopback aside. */
  readonly listeners: readonly Ports[];
  /** From the last outcome. Missing when nothing is remembered. */
  readonly leases: Leases | undefined;
}

export function decide(claims: Claims, { node, settings, listeners, leases }: Situation): Outcome {
  const pool = poolOf(node, settings.poolLabel);
  const services = claims.services
    .map((one) => serviceOnNode(one, node, settings))
    .sort((a, b) => oldestFirst(a.service, b.service));
  const pods = claims.pods.toSorted((a, b) => oldestFirst(a.pod, b.pod));
  const arbiter = new Arbiter(settings.protectedPorts, listeners);
  const closed: Closed[] = [];
  const closedServices: Service[] = [];
  const problems: ObjectDiagnostic[] = [];
  const claim = (decision: Decision): unknown =>
    decision.state === 'closed' ? closed.push(decision) : arbiter.claimPort(decision);

  for (const onNode of services) {
    onNode.allocated.forEach(claim);
    if (!onNode.open) closedServices.push(onNode.service);
    if (onNode.problems.length > 0) problems.push(...onNode.problems);
    if (onNode.refusals.length > 0) arbiter.refusals.push(...onNode.refusals);
  }
  for (const { pod } of pods) hostPorts(pod, services, settings).forEach(claim);

  const asked = services
    .filter((onNode) => onNode.asked.length > 0)
    .sort((a, b) => Number(b.named) - Number(a.named))
    .flatMap((onNode) => onNode.asked);
  const wanted = asked.filter((decision) => decision.state === 'forwarded');
  const requests = wanted.filter(({ kind }) => kind === 'requested');
  const ranges = wanted.filter(({ kind }) => kind === 'range');
  const requested = new Set(requests.map(({ protocol, first }) => portKey(protocol, first)));
  const range = settings.publishRange;
  const newLeases = range === 'off' ? NO_LEASES : publish(pods, arbiter, { range, leases, requested, ranges });
  for (const request of requests) arbiter.claimPort(request);
  for (const range of ranges) arbiter.claimRange(range);

  const { vacant, shadowed } = sortOutClosed(closed, arbiter);
  return {
    pool,
    guard: settings.guardRange !== 'off' && (pool !== undefined || settings.orphanNodes === 'closed'),
    decisions: arbiter.granted.concat(vacant),
    shadowed,
    withheld: asked.filter((decision) => decision.state === 'closed'),
    closedServices,
    refusals: arbiter.refusals,
    problems: problems.concat(
      pods.flatMap((one) => podProblems(one, settings)),
      shadowed.flatMap((port) => udpReuse(port, arbiter.holderOf(port.protocol, port.first), pool)),
    ),
    leases: newLeases,
  };
}

/** What a node decides while it is switched off. It keeps its leases for when it is switched on again. */
export function emptyOutcome({ node, settings, leases }: Situation): Outcome {
  const none = { decisions: [], shadowed: [], withheld: [], closedServices: [], refusals: [], problems: [] };
  return { ...none, pool: poolOf(node, settings.poolLabel), guard: false, leases };
}

function hostPorts(pod: Pod, services: readonly ServiceOnNode[], settings: PolicySettings): Decision[] {
  if (pod.hostNetwork) return [];
  const balanced = pod.serviceLbFor && services.find(({ service }) => keyOf(service) === pod.serviceLbFor);
  return pod.ports.flatMap((port): Decision[] => {
    if (port.hostPort === undefined) return [];
    const claim = { ...onePort(port.protocol, port.hostPort), kind: 'hostPort', owner: pod } as const;
    if (balanced && !balanced.open)
      return [{ ...claim, state: 'closed', reason: `it follows Service ${pod.serviceLbFor}: ${balanced.reason}` }];
    const { hostIP, containerPort } = port;
    // Still a claim, so that portmap's rule passes the guard and no request covers it.
    if (settings.hostPorts === 'off')
      return [{ ...claim, hostIP, state: 'open', reason: 'left to the CNI, since --host-ports is off' }];
    const reason = `hostPort of container port ${containerPort}`;
    return [{ ...claim, hostIP, state: 'forwarded', reason, target: { kind: 'pod', pod, port } }];
  });
}

/** A closed port claims nothing, so it is the decision only where nobody else took the port. */
function sortOutClosed(closed: readonly Closed[], arbiter: Arbiter): { vacant: Closed[]; shadowed: Closed[] } {
  const vacant = new Map<number, Closed>();
  const shadowed: Closed[] = [];
  for (const port of closed) {
    const holder = arbiter.holderOf(port.protocol, port.first);
    const key = portKey(port.protocol, port.first);
    if (holder === undefined && !vacant.has(key)) vacant.set(key, port);
    // A NodePort that is open has the better right, even to the addresses that it is not forwarded on.
    else if (holder !== undefined && holder.kind !== 'nodePort' && holder.kind !== 'healthCheck') shadowed.push(port);
  }
  return { vacant: [...vacant.values()], shadowed };
}
