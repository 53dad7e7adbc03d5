import { familyOf, isWildcard } from '../model/addresses.ts';
import type { Claim, Decision, Forwarded, Open, Refusal } from '../model/decisions.ts';
import { gapsIn, PortMap } from '../model/port-map.ts';
import { byNumber, covers, MAX_PORT, overlaps, type Ports, type Protocol, portKey } from '../model/ports.ts';
import { cached } from '../util/collections.ts';

type Obstacle = Omit<Refusal, 'claim'>;

/** Hands out ports, first come first served. `decide` brings the claims in order of strength. */
export class Arbiter {
  readonly granted: Decision[] = [];
  readonly refusals: Refusal[] = [];
  readonly #single = new Map<number, Decision>();
  /** Pods that joined another on its port, on an address of their own. */
  readonly #sharers = new Map<number, Decision[]>();
  readonly #ranges = new PortMap<Decision>();
  readonly #protectedPorts: readonly Ports[];
  readonly #listeners: PortMap<Ports>;
  readonly #external: ReadonlyMap<number, Decision>;
  /** The single ports in order, made when the first range needs them. */
  readonly #sorted = new Map<Protocol, readonly PortMap<Decision>[]>();

  /** `external` are the open ports of external IPs that are the node's own. */
  constructor(protectedPorts: readonly Ports[], listeners: readonly Ports[], external: readonly Decision[]) {
    this.#protectedPorts = protectedPorts;
    this.#listeners = new PortMap(listeners);
    this.#external = new Map(external.map((port) => [portKey(port.protocol, port.first), port]));
  }

  holderOf(protocol: Protocol, port: number): Decision | undefined {
    return this.#single.get(portKey(protocol, port)) ?? this.#ranges.at(protocol, port);
  }

  /** Another Service's external port, which forwarding this claim would take from it. */
  externalHolder({ protocol, first, owner }: Claim): Decision | undefined {
    const holder = this.#external.get(portKey(protocol, first));
    return holder?.owner === owner ? undefined : holder;
  }

  /** What keeps a claim on one port from being granted now. */
  obstacleTo(claim: Claim): Obstacle | undefined {
    const key = portKey(claim.protocol, claim.first);
    const first = this.#single.get(key);
    const holder =
      first && [first, ...(this.#sharers.get(key) ?? [])].find(({ hostIP }) => shareAnAddress(hostIP, claim.hostIP));
    if (holder !== undefined) return { cause: 'clash', holder };
    // Kubernetes allocated these; there is nothing for us to refuse.
    if (claim.kind === 'nodePort' || claim.kind === 'healthCheck') return undefined;
    if (covers(this.#protectedPorts, claim.protocol, claim.first)) return { cause: 'protected' };
    // As with portmap, a hostPort wins over a host process, and kube-proxy's rules come before it.
    if (claim.kind === 'hostPort') return undefined;
    const external = this.externalHolder(claim);
    if (external !== undefined) return { cause: 'clash', holder: external };
    return this.#listeners.at(claim.protocol, claim.first) && { cause: 'listener' };
  }

  claimPort(decision: Open | Forwarded): void {
    const obstacle = this.obstacleTo(decision);
    if (obstacle !== undefined) {
      this.refusals.push({ claim: decision, ...obstacle });
      return;
    }
    this.granted.push(decision);
    const key = portKey(decision.protocol, decision.first);
    if (this.#single.has(key)) cached(this.#sharers, key, () => []).push(decision);
    else this.#single.set(key, decision);
  }

  /** Grants the free parts of a range. All single ports must have been claimed first. */
  claimRange(range: Forwarded): void {
    const rivals = this.#ranges.overlapping(range);
    const singles = cached(this.#sorted, range.protocol, (protocol) =>
      [this.#single, this.#external].map(
        (held) => new PortMap([...held.values()].filter((port) => port.protocol === protocol)),
      ),
    ).flatMap((ports) => ports.overlapping(range));
    const holders = [
      ...rivals,
      ...singles.filter(({ kind, owner }) => kind !== 'external' || owner !== range.owner),
    ].sort(byNumber);
    const reserved = this.#protectedPorts.filter(
      (ports) => ports.protocol === range.protocol && overlaps(ports, range),
    );
    const listeners = this.#listeners.overlapping(range);
    const pieces = gapsIn(range, [...holders, ...reserved, ...listeners].sort(byNumber));
    for (const span of pieces) {
      const piece = { ...range, ...span };
      this.granted.push(piece);
      this.#ranges.add(piece);
    }

    // 1-65535 asks for whatever is free, so it is refused only when another range leaves it nothing.
    const wantsTheRest = range.first === 1 && range.last === MAX_PORT;
    const holder = (wantsTheRest ? rivals : holders).find(({ owner }) => owner !== range.owner);
    if (holder && !(wantsTheRest && pieces.length > 0)) this.refusals.push({ claim: range, cause: 'clash', holder });
    if (!wantsTheRest && reserved.length > 0) this.refusals.push({ claim: range, cause: 'protected' });
    if (!wantsTheRest && listeners.length > 0) this.refusals.push({ claim: range, cause: 'listener' });
  }
}

function shareAnAddress(a: string | undefined, b: string | undefined): boolean {
  if (a === undefined || b === undefined || a === b) return true;
  return familyOf(a) === familyOf(b) && (isWildcard(a) || isWildcard(b));
}
