// Claims become decisions. The whole pass runs on every change, strongest claims first,
// so the outcome never depends on the order of events:
//
//   open NodePorts > hostPorts > published ports > requested ports > ranges > closed ports
import { Arbiter } from './arbiter.ts';
import type { Claims, PodClaims, ServiceClaims } from './claims.ts';
import type { Claim, Closed, Forwarded, Leases, Outcome, PolicySettings } from './decisions.ts';
import { type Listening, listening, poolOf } from './listening.ts';
import { keyOf, type Node, type Owner, oldestFirst } from './objects.ts';
import { onePort, type Ports, type Protocol, portKey } from './ports.ts';
import { NO_LEASES, publish } from './publishing.ts';
import { podProblems, serviceProblems, udpReuse } from './warnings.ts';

export interface Situation {
  readonly node: Node;
  readonly settings: PolicySettings;
  /** Ports that host processes listen on, loopback aside. */
  readonly listeners: readonly Ports[];
  /** From the last outcome. Missing when nothing is remembered. */
  readonly leases: Leases | undefined;
}

interface Judged {
  readonly claims: ServiceClaims;
  readonly here: Listening;
}

export function decide(claims: Claims, { node, settings, listeners, leases }: Situation): Outcome {
  const pool = poolOf(node, settings.poolLabel);
  const arbiter = new Arbiter(settings.protectedPorts, listeners);
  const services = claims.services
    .map((claims): Judged => ({ claims, here: listening(claims, node, settings) }))
    .sort((a, b) => oldestFirst(a.claims.service, b.claims.service));
  const pods = claims.pods.toSorted((a, b) => oldestFirst(a.pod, b.pod));
  const closed: Closed[] = [];

  for (const service of services) claimNodePorts(service, settings, arbiter, closed);
  claimHostPorts(pods, services, settings, arbiter, closed);

  const { wanted, withheld } = sortOutRequests(services, pool, arbiter);
  const requested = wanted.filter(({ kind }) => kind === 'requested');
  const ranges = wanted.filter(({ kind }) => kind === 'range');
  const newLeases =
    settings.publishRange === 'off'
      ? NO_LEASES
      : publish(pods, arbiter, {
          range: settings.publishRange,
          leases,
          requested: new Set(requested.map(({ protocol, first }) => portKey(protocol, first))),
          ranges,
        });
  for (const request of requested) arbiter.claimPort(request);
  for (const range of ranges) arbiter.claimRange(range);

  const { vacant, shadowed } = sortOutClosed(closed, arbiter);
  return {
    pool,
    guard: settings.guardRange !== 'off' && (pool !== undefined || settings.orphanNodes === 'closed'),
    decisions: arbiter.granted.concat(vacant),
    shadowed,
    withheld,
    closedServices: services.filter(({ here }) => !here.open).map(({ claims }) => claims.service),
    refusals: arbiter.refusals,
    problems: [
      ...services.flatMap(({ claims }) => serviceProblems(claims, pool, settings)),
      ...pods.flatMap((claims) => podProblems(claims, settings)),
      ...shadowed.flatMap((port) => udpReuse(port, arbiter.holderOf(port.protocol, port.first), pool)),
    ],
    leases: newLeases,
  };
}

function claimNodePorts({ claims, here }: Judged, settings: PolicySettings, arbiter: Arbiter, closed: Closed[]): void {
  const { service, scope } = claims;
  const { reason } = here;
  // kube-proxy would choose a backend of its own, and a Service with ranges needs one backend per client.
  const forward = scope !== 'cluster' || claims.ranges.length > 0 || (settings.serve === 'all' && !service.otherProxy);
  const leave = (kind: Claim['kind'], protocol: Protocol, port: number): void => {
    if (here.open)
      arbiter.claimPort({ protocol, first: port, last: port, kind, owner: service, state: 'open', reason });
    else closed.push({ protocol, first: port, last: port, kind, owner: service, state: 'closed', reason });
  };
  for (const port of service.ports) {
    if (port.nodePort === undefined) continue;
    if (!here.open || !forward) {
      leave('nodePort', port.protocol, port.nodePort);
      continue;
    }
    const decision = forwarded('nodePort', onePort(port.protocol, port.nodePort), service, reason, {
      kind: 'service',
      service,
      scope,
      port,
    });
    if (!arbiter.isProtected(decision)) arbiter.claimPort(decision);
    else {
      arbiter.refusals.push({ claim: decision, cause: 'protected' });
      leave('nodePort', port.protocol, port.nodePort);
    }
  }
  if (service.healthCheckNodePort !== undefined) leave('healthCheck', 'tcp', service.healthCheckNodePort);
}

function claimHostPorts(
  pods: readonly PodClaims[],
  services: readonly Judged[],
  settings: PolicySettings,
  arbiter: Arbiter,
  closed: Closed[],
): void {
  for (const { pod } of pods) {
    if (pod.hostNetwork) continue;
    const balanced = pod.serviceLbFor && services.find(({ claims }) => keyOf(claims.service) === pod.serviceLbFor);
    for (const port of pod.ports) {
      if (port.hostPort === undefined) continue;
      const ports = onePort(port.protocol, port.hostPort);
      if (balanced && !balanced.here.open) {
        const reason = `it follows Service ${pod.serviceLbFor}: ${balanced.here.reason}`;
        closed.push({ ...ports, kind: 'hostPort', owner: pod, state: 'closed', reason });
      } else if (settings.hostPorts === 'on') {
        const reason = `hostPort of container port ${port.containerPort}`;
        arbiter.claimPort({
          ...forwarded('hostPort', ports, pod, reason, { kind: 'pod', pod, port }),
          hostIP: port.hostIP,
        });
      } else {
        // Still a claim, so that portmap's rule passes the guard and no request covers it.
        const reason = 'left to the CNI, since --host-ports is off';
        arbiter.claimPort({ ...ports, kind: 'hostPort', owner: pod, hostIP: port.hostIP, state: 'open', reason });
      }
    }
  }
}

/** The requested ports and ranges that compete here, strongest first, and those that closed Services withhold. */
function sortOutRequests(
  services: readonly Judged[],
  pool: string | undefined,
  arbiter: Arbiter,
): { wanted: Forwarded[]; withheld: Closed[] } {
  const wanted: Forwarded[] = [];
  const withheld: Closed[] = [];
  const asking = services
    .filter(({ claims }) => claims.requests.length + claims.ranges.length > 0)
    .sort((a, b) => Number(b.here.named) - Number(a.here.named));
  for (const { claims, here } of asking) {
    const { service, scope } = claims;
    const ask = (kind: Claim['kind'], ports: Ports, target: Forwarded['target']): void => {
      const decision = forwarded(kind, ports, service, here.reason, target);
      if (!here.open) withheld.push({ ...ports, kind, owner: service, state: 'closed', reason: here.reason });
      else if (pool === undefined && claims.listen) arbiter.refusals.push({ claim: decision, cause: 'no_pool' });
      else wanted.push(decision);
    };
    for (const { port, to } of claims.requests) {
      if (port !== to.nodePort)
        ask('requested', onePort(to.protocol, port), { kind: 'service', service, scope, port: to });
    }
    for (const range of claims.ranges) ask('range', range, { kind: 'service', service, scope });
  }
  return { wanted, withheld };
}

/** A closed port claims nothing, so it is the decision only where nobody else took the port. */
function sortOutClosed(closed: readonly Closed[], arbiter: Arbiter): { vacant: Closed[]; shadowed: Closed[] } {
  const vacant = new Map<number, Closed>();
  const shadowed: Closed[] = [];
  for (const port of closed) {
    const holder = arbiter.holderOf(port.protocol, port.first);
    const key = portKey(port.protocol, port.first);
    if (holder === undefined && !vacant.has(key)) vacant.set(key, port);
    // kube-proxy serves a NodePort ahead of a ServiceLB pod, so an open one needs no shield.
    else if (holder !== undefined && holder.kind !== 'nodePort' && holder.kind !== 'healthCheck') shadowed.push(port);
  }
  return { vacant: [...vacant.values()], shadowed };
}

function forwarded(
  kind: Claim['kind'],
  ports: Ports,
  owner: Owner,
  reason: string,
  target: Forwarded['target'],
): Forwarded {
  const { protocol, first, last } = ports;
  return { protocol, first, last, kind, owner, state: 'forwarded', reason, target };
}
