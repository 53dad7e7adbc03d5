// One node's outcome, turned into the rows of a plan: each claim, and its state.
import type { Claim, Decision, Outcome } from '../model/decisions.ts';
import { contains, type Ports, type Protocol } from '../model/ports.ts';
import { claimsOf } from '../policy/claims.ts';
import { cached } from '../util/collections.ts';
import { compareText } from '../util/text.ts';
import type { Inventory } from './inventory.ts';

export const STATES = ['open', 'forwarded', 'partial', 'refused', 'closed'] as const;
export type RowState = (typeof STATES)[number];

/** A claim as `plan -o json` names it. */
export interface Row {
  readonly protocol: Protocol;
  /** Null when the API server or the agent will choose the number. */
  readonly first: number | null;
  readonly last: number | null;
  /** Only then: the Service or container port that it is chosen for. */
  readonly for?: number;
  readonly kind: Claim['kind'];
  readonly owner: string;
}

/** Gives equal claims one `Row`, so that rows can be compared and used as keys. */
export class Rows {
  readonly #inventory: Inventory;
  readonly #provisional: ReadonlyMap<number, number>;
  readonly #byText = new Map<string, Row>();

  constructor(inventory: Inventory, provisional: ReadonlyMap<number, number>) {
    this.#inventory = inventory;
    this.#provisional = provisional;
  }

  statesIn(outcome: Outcome): Map<Row, RowState> {
    const states = new Map<Row, RowState>();
    for (const decisions of [outcome.withheld, outcome.shadowed, outcome.decisions]) {
      for (const decision of decisions) states.set(this.#ofDecision(decision), decision.state);
    }
    for (const { claim } of outcome.refusals) {
      const row = this.#row(claim, claim, claim.kind === 'published' ? claim.first : undefined);
      const granted = states.get(row);
      // A NodePort that may not be forwarded is still open.
      if (granted !== 'open') states.set(row, granted === undefined || granted === 'refused' ? 'refused' : 'partial');
    }
    return states;
  }

  #ofDecision(decision: Decision): Row {
    const { owner, kind, protocol, first } = decision;
    if (kind === 'published' && decision.state === 'forwarded' && decision.target.kind === 'pod')
      return this.#row(decision, decision, decision.target.port.containerPort);
    if (kind !== 'range' || owner.kind !== 'Service' || decision.state === 'closed')
      return this.#row(decision, decision, kind === 'nodePort' ? this.#provisional.get(first) : undefined);
    // A range is granted in pieces, around the ports of others.
    const ranges = claimsOf({ services: [owner], pods: [] }).services[0]?.ranges;
    return this.#row(decision, ranges?.find((one) => one.protocol === protocol && contains(one, first)) ?? decision);
  }

  #row({ owner, kind }: Claim, { protocol, first, last }: Ports, chosenFor?: number): Row {
    const label = this.#inventory.labelOf(owner);
    const key = `${label} ${kind} ${protocol} ${chosenFor ?? `${first}-${last}`}`;
    return cached(this.#byText, key, () => {
      const numbers = chosenFor === undefined ? { first, last } : { first: null, last: null, for: chosenFor };
      return { protocol, ...numbers, kind, owner: label };
    });
  }
}

export function compareRows(a: Row, b: Row): number {
  return (
    Number(a.first === null) - Number(b.first === null) ||
    (a.first ?? 0) - (b.first ?? 0) ||
    compareText(a.owner, b.owner) ||
    (a.for ?? 0) - (b.for ?? 0) ||
    compareText(a.protocol, b.protocol) ||
    compareText(a.kind, b.kind)
  );
}
