// The stage that limits one owner's claims, before they meet any other's: policies first, then `allow-from`.

import { Networks } from '../../model/addresses.ts';
import type { Closed, Forwarded, Grant, Open } from '../../model/decisions.ts';
import type { Named } from '../../model/objects.ts';
import { gapsIn } from '../../model/port-map.ts';
import type { Ports } from '../../model/ports.ts';
import { cached } from '../../util/collections.ts';
import { allowsPort, type Entries } from './entry-index.ts';
import type { NodePolicy } from './node-policy.ts';
import type { Entry } from './parse.ts';
import { piecesOf } from './pieces.ts';

export class Access {
  readonly #policy: NodePolicy;
  readonly #entries: Entries;
  readonly #allowFrom: readonly string[] | undefined;
  readonly #narrowed = new Map<readonly Grant[] | undefined, readonly Grant[]>();
  /** Those that have allowed some claim so far. */
  readonly #used = new Set<Entry>();

  constructor(policy: NodePolicy, owner: Named, allowFrom?: readonly string[]) {
    this.#policy = policy;
    this.#entries = policy.entries.forOwner(owner);
    this.#allowFrom = allowFrom;
  }

  port<D extends Open | Forwarded>(decision: D): D | Closed {
    return this.#limit(decision, this.#policy.entries.forPort(this.#entries, decision));
  }

  /** Call it last: a health-check port is open to whoever may reach any other port of its Service. */
  healthCheck(decision: Open): Open | Closed {
    return this.#limit(
      decision,
      [...this.#entries.all].filter((entry) => this.#used.has(entry) || allowsPort(entry, decision)),
    );
  }

  /** The allowed pieces, then the closed ones. */
  range(decision: Forwarded): (Forwarded | Closed)[] {
    if (this.#policy.names.length === 0) return [this.port(decision)];
    const pieces = piecesOf(decision, [...this.#entries.all]);
    return [
      ...pieces.map(({ first, last, entries }) => this.#limit({ ...decision, first, last }, entries)),
      ...gapsIn(decision, pieces).map((gap) => this.#limit({ ...decision, ...gap }, [])),
    ];
  }

  /** The parts of `ports` on which a port of this name would be allowed. */
  allowedWithin(ports: Ports, name: string | undefined): readonly Ports[] {
    const entries = [...this.#entries.all];
    const byName = name !== undefined && entries.some((entry) => entry.ports?.names.has(name));
    return byName || this.#policy.names.length === 0 ? [ports] : piecesOf(ports, entries);
  }

  #limit<D extends Open | Forwarded>(decision: D, entries: readonly Entry[]): D | Closed {
    const { names } = this.#policy;
    if (names.length === 0) return this.#allowFrom ? { ...decision, grants: this.#narrow(undefined) } : decision;
    if (entries.length === 0) return { ...close(decision, this.#policy.refusal), policies: names };
    for (const entry of entries) this.#used.add(entry);
    const { grants, reason } = this.#policy.permission(entries);
    return { ...decision, grants: this.#narrow(grants), reason: `${decision.reason}, and ${reason}` };
  }

  #narrow(grants: readonly Grant[] | undefined): readonly Grant[] | undefined {
    const sources = this.#allowFrom;
    return sources === undefined ? grants : cached(this.#narrowed, grants, () => narrow(grants, sources));
  }
}

/** Keeps of each grant only these sources. */
export function narrow(grants: readonly Grant[] | undefined, sources: readonly string[]): Grant[] {
  const allowed = new Networks(sources);
  return (grants ?? [{}]).map((grant) => ({
    ...grant,
    from: grant.from
      ? allowed.intersect(cached(parsedSources, grant.from, (from) => new Networks(from)))
      : allowed.disjoint,
  }));
}

const parsedSources = new WeakMap<readonly string[], Networks>();

export function close(decision: Open | Forwarded, reason: string): Closed {
  const { protocol, first, last, kind, owner, name, hostIP, containerPort } = decision;
  return { protocol, first, last, kind, owner, name, hostIP, containerPort, state: 'closed', reason };
}
