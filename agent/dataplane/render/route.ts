// One Service's forwarded ports and their backends, as elements.

import type { Family } from '../../model/addresses.ts';
import type { Forwarded, ServiceTarget } from '../../model/decisions.ts';
import type { Backends as SharedBackends } from '../../model/enforced.ts';
import { keyOf, type Service } from '../../model/objects.ts';
import { compareText } from '../../util/text.ts';
import { type Element, element, type Field, goto, type Verdict } from './element.ts';
import { keepPlaces, type StableNumbers } from './numbering.ts';
import { AFFINITY_KEY, GROUP_BITS } from './rules/affinity.ts';
import { BY_FAMILY, EXTRA_CHAINS, GROUPS, portFields } from './schema.ts';

/** Kubernetes's default for ClientIP affinity. */
const RANGE_AFFINITY_SECONDS = 10800;
/** `meta priority` holds a place among the outside backends, a place among the inside ones, or a member's number. */
const FIRST_CHOICE = { outside: 1, inside: 0x4000_0001 } as const;
const MEMBER = 0x8000_0000;
/** A group's number leaves room for `GROUP_BITS`. */
export const NUMBER_BITS = 30;

type Backend = { readonly address: string; readonly port: number };
type Backends = { outside: readonly Backend[]; inside?: readonly Backend[]; otherwise: 'refuse' | 'drop' };

export function withPorts({ port, outside, inside, otherwise }: SharedBackends): Backends {
  const [outsiders = [], insiders] = [outside, inside].map((list) => list?.map((backend) => ({ port, ...backend })));
  return { outside: outsiders, inside: insiders, otherwise };
}

type Side = keyof typeof FIRST_CHOICE;
export type BackendsOf = (target: ServiceTarget, family: Family) => Backends;
export type ServicePortDecision = Forwarded & { readonly target: ServiceTarget };

/** What one rendering of a Service passes on to the next, so that unchanged backends keep their elements. */
export interface BackendSlots {
  readonly places: ReadonlyMap<string, readonly string[]>;
  readonly numbers: ReadonlyMap<string, number>;
}

export const NO_SLOTS: BackendSlots = { places: new Map(), numbers: new Map() };

export class Route {
  readonly elements: Element[] = [];
  readonly #service: Service;
  readonly #before: BackendSlots;
  readonly #pool: StableNumbers;
  readonly #places = new Map<string, readonly string[]>();
  readonly #numbers = new Map<string, number>();

  constructor(
    service: Service,
    decisions: readonly ServicePortDecision[],
    backendsOf: BackendsOf,
    before: BackendSlots,
    pool: StableNumbers,
  ) {
    this.#service = service;
    this.#before = before;
    this.#pool = pool;
    const range = decisions.find(({ kind }) => kind === 'range');
    const seconds = service.affinitySeconds ?? (range && RANGE_AFFINITY_SECONDS);

    for (const family of service.families) {
      // With a range, all of the Service's ports share one group, so that a client meets one backend on all.
      const whole =
        range && seconds
          ? this.#group('*', family, { ...backendsOf(range.target, family), inside: undefined }, seconds)
          : undefined;
      for (const decision of decisions) {
        const backends = whole && decision.kind === 'range' ? whole.backends : backendsOf(decision.target, family);
        if (whole && decision.kind === 'range') this.#range(decision, family, whole);
        else if (seconds)
          this.#stickyPort(
            decision,
            family,
            backends,
            whole ?? this.#group(portName(decision), family, backends, seconds),
          );
        else this.#spreadPort(decision, family, backends);
      }
    }
    for (const [name, number] of before.numbers) if (!this.#numbers.has(name)) pool.release(number);
  }

  get slots(): BackendSlots {
    return { places: this.#places, numbers: this.#numbers.size > 0 ? this.#numbers : NO_SLOTS.numbers };
  }

  /** Each connection draws one of the backends. */
  #spreadPort(decision: ServicePortDecision, family: Family, backends: Backends): void {
    const sets = BY_FAMILY[family];
    const port = portFields(decision.protocol, decision.first);
    for (const [side, list] of sidesOf(backends)) {
      const placed = this.#place(`${portName(decision)} ${family} ${side}`, list, backendText);
      placed.forEach((backend, place) => {
        this.#add(sets.backends, [...port, FIRST_CHOICE[side] + place], [backend.address, backend.port]);
      });
      this.#keepReachable(family, placed);
      const next = this.#delivery(family);
      const chain = `${side === 'inside' ? `inside${family}` : next}_of_${placed.length}`;
      if (placed.length > 0)
        this.#add(EXTRA_CHAINS, [chain], [`${draw(placed.length, FIRST_CHOICE[side])} goto ${next}`]);
      this.#add(side === 'inside' ? sets.insidePorts : sets.ports, port, [
        placed.length > 0 ? goto(chain) : noBackend(backends),
      ]);
    }
  }

  /** The affinity rules have already put one of the group's members in `meta priority`. */
  #stickyPort(decision: ServicePortDecision, family: Family, backends: Backends, group: Group): void {
    const sets = BY_FAMILY[family];
    const port = portFields(decision.protocol, decision.first);
    this.#add(GROUPS.ofPort, port, [group.number]);
    const written = new Set<number>();
    for (const [side, members] of sidesOf(group.backends)) {
      const list = (backends[side] ?? []).toSorted((a, b) => compareText(backendText(a), backendText(b)));
      const byAddress = new Map(list.map((backend) => [backend.address, backend]));
      for (const { address } of members) {
        const member = this.#member(group.name, address);
        // A pod that lacks this named port cannot serve it, so another stands in.
        const backend = byAddress.get(address) ?? list[member % list.length];
        if (backend && !written.has(member))
          this.#add(sets.backends, [...port, member], [backend.address, backend.port]);
        written.add(member);
      }
      const verdict = list.length > 0 ? goto(this.#delivery(family)) : noBackend(backends);
      this.#add(side === 'inside' ? sets.insidePorts : sets.ports, port, [verdict]);
    }
  }

  #range(decision: ServicePortDecision, family: Family, { number, backends }: Group): void {
    const span = [{ first: decision.first, last: decision.last }];
    const verdict = backends.outside.length > 0 ? goto(this.#delivery(family)) : noBackend(backends);
    this.#add(GROUPS.ofRange[decision.protocol], span, [number]);
    this.#add(BY_FAMILY[family].ranges[decision.protocol], span, [verdict]);
  }

  #group(name: string, family: Family, backends: Backends, seconds: number): Group {
    const sets = BY_FAMILY[family];
    const number = this.#number(name) * 4;
    const variant = number + (family === 6 ? GROUP_BITS.ipv6 : 0);
    if (backends.inside) this.#add(GROUPS.withInside, [variant]);
    for (const [side, list] of sidesOf(backends)) {
      const placed = this.#place(`${name} ${family} ${side}`, list, ({ address }) => address);
      if (placed.length === 0) continue;
      const group = variant + (side === 'inside' ? GROUP_BITS.inside : 0);
      placed.forEach(({ address }, place) => {
        const member = this.#member(name, address);
        this.#add(GROUPS.slots, [group, place + 1], [member]);
        this.#add(GROUPS.members, [group, member]);
        if (name === '*') this.#add(sets.rangeBackends, [member], [address]);
      });
      this.#keepReachable(family, placed);
      const [drawing, remembering] = [`draw_of_${placed.length}`, `remember${family}_for_${seconds}s`];
      this.#add(EXTRA_CHAINS, [drawing], [draw(placed.length, 1)]);
      this.#add(
        EXTRA_CHAINS,
        [remembering],
        [`update @${sets.affinity.name} { ${AFFINITY_KEY[family]} timeout ${seconds}s : meta priority }`],
      );
      this.#add(GROUPS.sizes, [group], [{ verdict: 'jump', chain: drawing }]);
      this.#add(sets.groupTimeouts, [group], [{ verdict: 'jump', chain: remembering }]);
    }
    return { name, number, backends };
  }

  #delivery(family: Family): string {
    return `${this.#service.localTraffic ? 'direct' : 'masqueraded'}${family}`;
  }

  /** A backend that sees its clients' addresses must still be able to reach itself. */
  #keepReachable(family: Family, backends: readonly Backend[]): void {
    if (!this.#service.localTraffic) return;
    for (const { address } of backends) this.elements.push(hairpin(family, address));
  }

  #place(list: string, backends: readonly Backend[], nameOf: (backend: Backend) => string): Backend[] {
    const placed = keepPlaces(this.#before.places.get(list) ?? [], backends, nameOf);
    this.#places.set(list, placed.map(nameOf));
    return placed;
  }

  #member(group: string, address: string): number {
    return MEMBER + this.#number(`${group} ${address}`);
  }

  #number(name: string): number {
    const number =
      this.#numbers.get(name) ?? this.#before.numbers.get(name) ?? this.#pool.take(`${keyOf(this.#service)} ${name}`);
    this.#numbers.set(name, number);
    return number;
  }

  #add(set: Element['set'], key: Field[], value?: Field[]): void {
    this.elements.push(element(set, key, value));
  }
}

interface Group {
  readonly name: string;
  readonly number: number;
  readonly backends: Backends;
}

export function hairpin(family: Family, address: string): Element {
  return element(BY_FAMILY[family].hairpins, [address, address]);
}

function backendText({ address, port }: Backend): string {
  return `${address} . ${port}`;
}

function sidesOf({ outside, inside }: Backends): [Side, readonly Backend[]][] {
  return inside
    ? [
        ['outside', outside],
        ['inside', inside],
      ]
    : [['outside', outside]];
}

function portName({ target }: ServicePortDecision): string {
  return `${target.port?.name}/${target.port?.protocol}`;
}

function draw(count: number, first: number): string {
  return `meta priority set numgen random mod ${count} offset ${first}`;
}

function noBackend({ otherwise }: Backends): Verdict {
  return otherwise === 'drop' ? { verdict: 'drop' } : goto('refuse');
}
