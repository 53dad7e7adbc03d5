// What `decide` takes and returns. The ruleset, logs, metrics, Events and commands are all views of an `Outcome`.
import type { Scope } from '../policy/annotations/topology.ts';
import { describePool, type Problem } from './diagnostics.ts';
import { describeOwner, type Owner, type Pod, type PodPort, type Service, type ServicePort } from './objects.ts';
import { contains, formatPorts, type Ports, type Protocol, portKey, type Span } from './ports.ts';

export interface PolicySettings {
  readonly poolLabel: string;
  readonly orphanNodes: 'open' | 'closed';
  readonly serve: 'requested' | 'all';
  readonly guardRange: Span | 'off';
  readonly protectedPorts: readonly Ports[];
  readonly hostPorts: 'on' | 'off';
  readonly publishRange: Span | 'off';
}

export interface Claim extends Ports {
  readonly kind: 'nodePort' | 'healthCheck' | 'hostPort' | 'published' | 'requested' | 'range';
  readonly owner: Owner;
  /** A hostPort may be bound to one address, or to one family by `0.0.0.0` or `::`. */
  readonly hostIP?: string;
}

export interface ServiceTarget {
  readonly kind: 'service';
  readonly service: Service;
  readonly scope: Scope;
  /** Missing for a range, which keeps the port number. */
  readonly port?: ServicePort;
}

export interface PodTarget {
  readonly kind: 'pod';
  readonly pod: Pod;
  readonly port: PodPort;
}

export type Closed = Claim & { readonly state: 'closed'; readonly reason: string };
export type Open = Claim & { readonly state: 'open'; readonly reason: string };
export type Forwarded = Claim & {
  readonly state: 'forwarded';
  readonly reason: string;
  readonly target: ServiceTarget | PodTarget;
};
export type Decision = Closed | Open | Forwarded;

/** A claim that did not get its port, or all of its range. */
export interface Refusal {
  readonly claim: Claim;
  readonly cause: 'clash' | 'protected' | 'listener' | 'no_pool' | 'range_full';
  readonly holder?: Decision;
}

/** The published ports that are handed out. Plain JSON, because the snapshot stores it. */
export interface Leases {
  /** By pod and container port. */
  readonly held: Readonly<Record<string, number>>;
  /** The `portKey` of each port that was given back, longest ago first. */
  readonly freed: readonly number[];
}

export interface Outcome {
  readonly pool: string | undefined;
  /** Whether undecided ports in the guard range are closed. */
  readonly guard: boolean;
  /** Disjoint, except that pods may share a port on different `hostIP`s. */
  readonly decisions: readonly Decision[];
  /** Closed ports that another owner now uses. They stay closed on every address that is not forwarded. */
  readonly shadowed: readonly Closed[];
  /** Requested ports and ranges of Services that are closed here. They need no rule. */
  readonly withheld: readonly Closed[];
  /** Their external and load-balancer IPs are closed too. */
  readonly closedServices: readonly Service[];
  readonly refusals: readonly Refusal[];
  readonly problems: readonly Problem[];
  readonly leases: Leases;
}

/** Whether two decisions of one owner have the same effect. Their reasons may differ. */
export function sameDecision(a: Decision, b: Decision | undefined): boolean {
  if (a === b) return true;
  if (a.first !== b?.first || a.last !== b.last || a.protocol !== b.protocol) return false;
  if (a.state !== b.state || a.kind !== b.kind || a.hostIP !== b.hostIP) return false;
  return destinationOf(a) === destinationOf(b);
}

function destinationOf(decision: Decision): string | number | undefined {
  if (decision.state !== 'forwarded') return undefined;
  return decision.target.kind === 'pod' ? decision.target.port.containerPort : decision.target.port?.name;
}

export type DecisionLookup = (protocol: Protocol, port: number) => Decision | undefined;

export function lookupIn(decisions: readonly Decision[]): DecisionLookup {
  const single = new Map<number, Decision>();
  const ranges: Decision[] = [];
  for (const decision of decisions) {
    if (decision.first === decision.last) single.set(portKey(decision.protocol, decision.first), decision);
    else ranges.push(decision);
  }
  return (protocol, port) =>
    single.get(portKey(protocol, port)) ?? ranges.find((range) => range.protocol === protocol && contains(range, port));
}

const CLAIM_NAMES: Readonly<Record<Claim['kind'], string>> = {
  nodePort: 'NodePort',
  healthCheck: 'health-check port',
  hostPort: 'hostPort',
  published: 'published port',
  requested: 'requested port',
  range: 'range',
};

/** Names the pool and never the node, so that every node of a pool says the same. */
export function describeRefusal({ claim, cause, holder }: Refusal, pool: string | undefined): string {
  const ports = formatPorts(claim);
  if (cause === 'range_full') {
    return `container port ${ports} is not published ${describePool(pool)}: no port of --publish-range is free; widen the range, or run fewer published pods per node`;
  }
  const verb = claim.kind === 'range' && cause !== 'no_pool' ? 'is not forwarded in full' : 'is refused';
  const subject = `${CLAIM_NAMES[claim.kind]} ${ports} ${verb} ${describePool(pool)}`;
  switch (cause) {
    case 'clash': {
      const held =
        holder && `${describeOwner(holder.owner)} holds ${formatPorts(holder)} as a ${CLAIM_NAMES[holder.kind]}`;
      return `${subject}: ${held}; choose another port, or keep the two in different pools`;
    }
    case 'protected':
      return `${subject}: --protected-ports keeps a port for the node itself; choose another port`;
    case 'listener':
      return `${subject}: a host process listens there; stop it, or choose another port`;
    case 'no_pool':
      return `${subject}: the Service has a listen rule; put the node in a pool, or keep the Service off it with a node selector`;
  }
}
