// What `decide` takes and returns. The ruleset, logs, metrics, Events and commands are all views of an `Outcome`.

import type { ObjectDiagnostic } from './diagnostics.ts';
import type { Owner, Pod, PodPort, Service, ServicePort } from './objects.ts';
import { contains, type Ports, type Protocol, portKey } from './ports.ts';

export interface Claim extends Ports {
  readonly kind: 'nodePort' | 'healthCheck' | 'hostPort' | 'published' | 'requested' | 'range';
  readonly owner: Owner;
  /** A hostPort may be bound to one address, or to one family by `0.0.0.0` or `::`. */
  readonly hostIP?: string;
}

/** Where a Service's backends may be. */
export type Scope = 'cluster' | 'pool' | 'node';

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
  readonly problems: readonly ObjectDiagnostic[];
  /** Missing while nothing is remembered. */
  readonly leases: Leases | undefined;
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
