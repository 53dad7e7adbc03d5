// One node's outcome, turned into the rows of a plan: each claim, and what became of it.
import type { Claim, Decision, Outcome } from '../model/decisions.ts';
import type { Node, Owner } from '../model/objects.ts';
import { contains, type Ports, type Protocol } from '../model/ports.ts';
import type { Forecast } from './forecast.ts';

export const ANSWERS = ['open', 'forwarded', 'partial', 'refused', 'closed'] as const;
export type Answer = (typeof ANSWERS)[number];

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
  readonly #forecast: Forecast;
  readonly #byText = new Map<string, Row>();
  readonly #ranges = new Map<Owner, readonly Ports[]>();

  constructor(forecast: Forecast) {
    this.#forecast = forecast;
    for (const { service, ranges } of forecast.services) this.#ranges.set(service, ranges);
  }

  answersOn(node: Node, outcome: Outcome): Map<Row, Answer> {
    const answers = new Map<Row, Answer>();
    for (const decisions of [outcome.withheld, outcome.shadowed, outcome.decisions]) {
      for (const decision of decisions) answers.set(this.#ofDecision(decision), decision.state);
    }
    for (const { claim } of outcome.refusals) {
      const row = this.#row(claim.owner, claim.kind, claim, claim.kind === 'published');
      const granted = answers.get(row);
      // A NodePort that may not be forwarded is still open.
      if (granted !== 'open') answers.set(row, granted === undefined || granted === 'refused' ? 'refused' : 'partial');
    }
    for (const { owner, port, decision } of this.#forecast.unallocatedOn(node)) {
      const ports = { protocol: port.protocol, first: port.port, last: port.port };
      answers.set(this.#row(owner, 'nodePort', ports, true), decision.state);
    }
    return answers;
  }

  #ofDecision(decision: Decision): Row {
    const { owner, kind, protocol } = decision;
    if (kind === 'published' && decision.state === 'forwarded' && decision.target.kind === 'pod') {
      const port = decision.target.port.containerPort;
      return this.#row(owner, kind, { protocol, first: port, last: port }, true);
    }
    // A range is granted in pieces, around the ports of others.
    const whole =
      kind === 'range' && decision.state === 'forwarded'
        ? this.#ranges.get(owner)?.find((range) => range.protocol === protocol && contains(range, decision.first))
        : undefined;
    return this.#row(owner, kind, whole ?? decision, false);
  }

  #row(owner: Owner, kind: Claim['kind'], { protocol, first, last }: Ports, chosenLater: boolean): Row {
    const numbers = chosenLater ? { first: null, last: null, for: first } : { first, last };
    const label = this.#forecast.labelOf(owner);
    const text = `${label} ${kind} ${protocol} ${first} ${last} ${chosenLater}`;
    const row = this.#byText.get(text) ?? { protocol, ...numbers, kind, owner: label };
    this.#byText.set(text, row);
    return row;
  }
}
