import { familyOf, isWildcard } from '../model/addresses.ts';
import type { Claim, Decision, Forwarded, Open, Refusal } from '../model/decisions.ts';
import { contains, covers, MAX_PORT, overlaps, type Ports, type Protocol, portKey } from '../model/ports.ts';

type Obstacle = Omit<Refusal, 'claim'>;

/** Hands out ports, first come first served. `decide` brings the claims in order of strength. */
export class Arbiter {
  readonly granted: Decision[] = [];
  readonly refusals: Refusal[] = [];
  readonly #single = new Map<number, Decision>();
  /** Pods that joined another on its port, on an address of their own. */
  readonly #sharers: Decision[] = [];
  readonly #ranges: Decision[] = [];
  readonly #protectedPorts: readonly Ports[];
  readonly #listeners: readonly Ports[];

  constructor(protectedPorts: readonly Ports[], listeners: readonly Ports[]) {
    this.#protectedPorts = protectedPorts;
    this.#listeners = listeners;
  }

  holderOf(protocol: Protocol, port: number): Decision | undefined {
    return (
      this.#single.get(portKey(protocol, port)) ??
      this.#ranges.find((range) => range.protocol === protocol && contains(range, port))
    );
  }

  /** What keeps a claim on one port from being granted now. */
  obstacleTo(claim: Claim): Obstacle | undefined {
    const first = this.#single.get(portKey(claim.protocol, claim.first));
    const holder = first && [first, ...this.#sharers].find((held) => collide(held, claim));
    if (holder !== undefined) return { cause: 'clash', holder };
    // Kubernetes allocated these; there is nothing for us to refuse.
    if (claim.kind === 'nodePort' || claim.kind === 'healthCheck') return undefined;
    if (covers(this.#protectedPorts, claim.protocol, claim.first)) return { cause: 'protected' };
    if (claim.kind !== 'hostPort' && covers(this.#listeners, claim.protocol, claim.first)) return { cause: 'listener' };
    return undefined;
  }

  claimPort(decision: Open | Forwarded): void {
    const obstacle = this.obstacleTo(decision);
    if (obstacle !== undefined) {
      this.refusals.push({ claim: decision, ...obstacle });
      return;
    }
    this.granted.push(decision);
    const key = portKey(decision.protocol, decision.first);
    if (this.#single.has(key)) this.#sharers.push(decision);
    else this.#single.set(key, decision);
  }

  /** Grants the free parts of a range. All single ports must have been claimed first. */
  claimRange(range: Forwarded): void {
    const met = new Map<Refusal['cause'], Obstacle>();
    const pieces: Forwarded[] = [];
    let next = range.first;
    for (const [ports, obstacle] of this.#obstaclesIn(range)) {
      if (ports.first > next) pieces.push({ ...range, first: next, last: ports.first - 1 });
      next = Math.max(next, ports.last + 1);
      if (obstacle.holder?.owner !== range.owner && !met.has(obstacle.cause)) met.set(obstacle.cause, obstacle);
    }
    if (next <= range.last) pieces.push({ ...range, first: next });
    for (const piece of pieces) {
      this.granted.push(piece);
      this.#ranges.push(piece);
    }
    // 1-65535 asks for whatever is free, so it is refused only when another range leaves it nothing.
    const wantsTheRest = range.first === 1 && range.last === MAX_PORT;
    const rival =
      wantsTheRest && this.#ranges.find((held) => held.protocol === range.protocol && held.owner !== range.owner);
    if (!wantsTheRest) for (const obstacle of met.values()) this.refusals.push({ claim: range, ...obstacle });
    else if (rival && pieces.length === 0) this.refusals.push({ claim: range, cause: 'clash', holder: rival });
  }

  #obstaclesIn(range: Ports): [Ports, Obstacle][] {
    const inRange = (ports: Ports): boolean => ports.protocol === range.protocol && overlaps(ports, range);
    return [
      ...this.granted.filter(inRange).map((holder): [Ports, Obstacle] => [holder, { cause: 'clash', holder }]),
      ...this.#protectedPorts.filter(inRange).map((ports): [Ports, Obstacle] => [ports, { cause: 'protected' }]),
      ...this.#listeners.filter(inRange).map((ports): [Ports, Obstacle] => [ports, { cause: 'listener' }]),
    ].sort(([a], [b]) => a.first - b.first);
  }
}

function collide(a: Claim, b: Claim): boolean {
  return a.protocol === b.protocol && a.first === b.first && shareAnAddress(a.hostIP, b.hostIP);
}

function shareAnAddress(a: string | undefined, b: string | undefined): boolean {
  if (a === undefined || b === undefined || a === b) return true;
  return familyOf(a) === familyOf(b) && (isWildcard(a) || isWildcard(b));
}
