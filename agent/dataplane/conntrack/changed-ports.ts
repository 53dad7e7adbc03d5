// Compares two `Enforced` values to find the ports that may have stale flows. The sweep looks at no other port.
import { type Decision, type Forwarded, lookupIn, sameDecision } from '../../model/decisions.ts';
import { addressesOfPod, backendsOfPort, type Enforced, formatBackend } from '../../model/enforced.ts';
import { describeOwner, keyOf, type Owner } from '../../model/objects.ts';
import { formatPorts, onePort, type Ports, portKey } from '../../model/ports.ts';
import { groupBy } from '../../util/collections.ts';
import { sameData } from '../../util/same-data.ts';

/**
 * A decision `arrived` or was `withdrawn`; a closed port was `taken` by another owner, or `released` when
 * enforcing stopped; or an `external` address closed or opened.
 */
export type ChangedPort = { readonly ports: Ports } & (
  | { readonly cause: 'arrived' | 'taken' | 'released' }
  | { readonly cause: 'withdrawn'; readonly owner: Owner; readonly podAddresses?: readonly string[] }
  | { readonly cause: 'external'; readonly address: string }
);

/** Without `previous`, these are the ports on which flows may have started while the table was missing. */
export function changedPorts(previous: Enforced | undefined, next: Enforced): ChangedPort[] {
  const before = previous?.mode === 'enforce' ? previous : undefined;
  if (next.mode !== 'enforce') return before ? withdrawals(before.outcome.decisions) : [];
  const changed = before ? rerouted(before, next) : [];
  if (before?.outcome === next.outcome && before.podAddresses === next.podAddresses) return changed;

  const [was, is] = [before && closings(before), closings(next)];
  for (const [name, port] of is) if (!was?.has(name)) changed.push(port);
  for (const [name, port] of was ?? [])
    if (!is.has(name) && port.cause === 'external' && port.ports.protocol !== 'tcp') changed.push(port);
  return changed.concat(changedDecisions(before, next));
}

/** The ports among these that exist only because the agent forwards them. */
export function withdrawals(decisions: readonly Decision[]): ChangedPort[] {
  return decisions
    .filter(({ state, kind }) => state === 'forwarded' && kind !== 'nodePort' && kind !== 'hostPort')
    .map((decision) => withdrawal(decision, decision.owner.kind === 'Pod' ? decision.owner.addresses : undefined));
}

export function nameOfChange(port: ChangedPort): string {
  const detail =
    port.cause === 'withdrawn'
      ? `${describeOwner(port.owner)} ${port.podAddresses}`
      : 'address' in port && port.address;
  return `${port.cause} ${formatPorts(port.ports)} ${detail}`;
}

function changedDecisions(before: Enforced | undefined, next: Enforced): ChangedPort[] {
  const changed: ChangedPort[] = [];
  const earlier = groupBy(before?.outcome.decisions ?? [], ({ protocol, first }) => portKey(protocol, first));
  const superseded = new Set<Decision>();
  for (const decision of next.outcome.decisions) {
    const old = earlier.get(portKey(decision.protocol, decision.first))?.find((one) => sameClaimant(one, decision));
    const same = before && old && sameDecision(old, decision) && sameData(podOf(before, old), podOf(next, decision));
    if (old && (same || old.state === 'closed')) superseded.add(old);
    // A refused TCP connection is over, and a live one may drain.
    if (!same && (decision.protocol !== 'tcp' || decision.state === 'closed'))
      changed.push({ ports: decision, cause: 'arrived' });
  }
  if (before === undefined) return changed;
  const gone = before.outcome.decisions.filter((old) => old.state !== 'open' && !superseded.has(old));
  return gone.map((old) => withdrawal(old, podOf(before, old))).concat(changed);
}

/** The UDP and SCTP ports that have lost a backend. */
function rerouted(before: Enforced, next: Enforced): ChangedPort[] {
  const lostBackend = (decision: Forwarded): boolean => {
    const key = keyOf(decision.owner);
    if (before.backends.get(key) === next.backends.get(key)) return false;
    const remaining = new Set(backendsOfPort(next, decision).map(formatBackend));
    return backendsOfPort(before, decision).some((backend) => !remaining.has(formatBackend(backend)));
  };
  return next.outcome.decisions
    .filter((one) => one.protocol !== 'tcp' && one.state === 'forwarded' && lostBackend(one))
    .map((ports) => ({ ports, cause: 'arrived' }));
}

/** Closed external addresses, and closed ports that another owner uses. */
function closings({ outcome }: Enforced): Map<string, ChangedPort> {
  const external = outcome.closedServices.flatMap(({ externalAddresses, ports }) =>
    externalAddresses.flatMap((address) =>
      ports.map(({ protocol, port }): ChangedPort => ({ ports: onePort(protocol, port), cause: 'external', address })),
    ),
  );
  const closed = [...outcome.shadowed, ...external.map(({ ports }) => ports)];
  const decisionOn = lookupIn(closed.length > 0 ? outcome.decisions : []);
  const taken = closed
    .filter(({ protocol, first }) => decisionOn(protocol, first)?.state === 'forwarded')
    .map((ports): ChangedPort => ({ ports, cause: 'taken' }));
  return new Map([...taken, ...external].map((port) => [nameOfChange(port), port]));
}

function withdrawal(decision: Decision, podAddresses: readonly string[] | undefined): ChangedPort {
  return { ports: decision, cause: 'withdrawn', owner: decision.owner, podAddresses };
}

function podOf(enforced: Enforced, { owner }: Decision): readonly string[] | undefined {
  return owner.kind === 'Pod' ? addressesOfPod(enforced, owner) : undefined;
}

function sameClaimant(a: Decision, b: Decision): boolean {
  return a.hostIP === b.hostIP && (a.owner === b.owner || describeOwner(a.owner) === describeOwner(b.owner));
}
