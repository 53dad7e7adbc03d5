// One Service's forwarded ports and their backends, as elements. Ports share groups of backends,
// so the number of elements is ports plus endpoints, not their product.

import type { Family } from '../../model/addresses.ts';
import type { Forwarded, ServiceTarget } from '../../model/decisions.ts';
import { type Backend, type Backends, backendName } from '../../model/enforced.ts';
import { keyOf, type Service } from '../../model/objects.ts';
import { onePort } from '../../model/ports.ts';
import { cached, sameItems } from '../../util/collections.ts';
import { compareText } from '../../util/text.ts';
import { type Element, element, type Field, goto, jump, type NftSet } from './element.ts';
import { keepPlaces, ownerVerdict, type StableNumbers } from './numbering.ts';
import { AFFINITY_KEY } from './rules/forwarding.ts';
import { BY_FAMILY, DIRECT_PORTS, GROUPS, portElement, portFields, SERVICE_OWNERS } from './schema.ts';
import { chainElement } from './transaction.ts';

/** Kubernetes's default for ClientIP affinity. */
const RANGE_AFFINITY_SECONDS = 10800;
/** Up to this many ports each remember their clients apart, as with kube-proxy. More remember them together. */
const MAX_PORTS_APART = 16;

// The kernel's affinity maps outlive the agent, so these numbers and the names that are hashed must never change.
/** A group's number leaves room for two bits, which make one variant of it per side and family. */
export const NUMBER_BITS = 30;
const VARIANT = { outside: 0, inside: 1, ipv6: 2 } as const;
/** Sets a backend's lasting number apart from a place. */
const MEMBER = 0x8000_0000;
/** The group of a Service with ranges. All its ports share it, so that a client meets one backend on all. */
const WHOLE_SERVICE = '*';

export type BackendsOf = (target: ServiceTarget, family: Family) => Backends;
export type ServicePortDecision = Forwarded & { readonly target: ServiceTarget };

/** What one rendering of a Service passes on to the next, so that unchanged backends keep their elements. */
export interface BackendSlots {
  readonly places: ReadonlyMap<string, readonly string[]>;
  readonly numbers: ReadonlyMap<string, number>;
}

export const NO_SLOTS: BackendSlots = { places: new Map(), numbers: new Map() };

interface BackendGroup {
  readonly name: string;
  readonly side: 'outside' | 'inside';
  readonly backends: readonly Backend[];
  /** The ports that lead here, each with its number on the backends. */
  readonly users: { readonly decision: ServicePortDecision; readonly port: number }[];
}

export class Route {
  readonly elements: Element[] = [];
  readonly places = new Map<string, readonly string[]>();
  readonly numbers = new Map<string, number>();
  readonly #service: Service;
  readonly #before: BackendSlots;
  readonly #pool: StableNumbers;
  readonly #affinitySeconds: number | undefined;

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
    this.#affinitySeconds = service.affinitySeconds ?? (range && RANGE_AFFINITY_SECONDS);

    const owner = [ownerVerdict(service)];
    for (const decision of decisions) this.elements.push(portElement(SERVICE_OWNERS, decision, owner));
    for (const family of service.families) {
      const ports = new Map(decisions.map((decision) => [decision, backendsOf(decision.target, family)]));
      const whole = range && ports.get(range)?.outside;
      for (const group of whole ? [this.#wholeGroup(whole, ports, family)] : this.#groupsOf(ports))
        this.#addGroup(group, family);
      for (const [decision, backends] of ports) this.#addPort(decision, backends, family);
      if (service.localTraffic) this.#addDirect(ports, family);
    }
    for (const [name, number] of before.numbers) if (!this.numbers.has(name)) pool.release(number);
  }

  /** A group is named after its first port. */
  #groupsOf(ports: ReadonlyMap<ServicePortDecision, Backends>): BackendGroup[] {
    const apart = this.#affinitySeconds !== undefined && this.#service.ports.length <= MAX_PORTS_APART;
    return (['outside', 'inside'] as const).flatMap((side) => {
      const groups = new Map<unknown, BackendGroup>();
      for (const [decision, { port, [side]: backends }] of ports) {
        if (!backends?.length) continue;
        const name = `${decision.target.port?.name}/${decision.target.port?.protocol}`;
        const group = cached(groups, apart ? name : backends, () => ({ name, side, backends, users: [] }));
        group.users.push({ decision, port });
      }
      return [...groups.values()];
    });
  }

  #wholeGroup(
    backends: readonly Backend[],
    ports: ReadonlyMap<ServicePortDecision, Backends>,
    family: Family,
  ): BackendGroup {
    const { exceptions } = BY_FAMILY[family];
    const users: BackendGroup['users'] = [];
    for (const [decision, { port, outside }] of ports) {
      if (outside.length === 0) continue;
      const isRangeOfOne = decision.kind === 'range' && decision.first === decision.last;
      users.push({ decision, port: isRangeOfOne ? decision.first : port });
      if (outside === backends) continue;
      const sorted = outside.toSorted((a, b) => compareText(backendName(a), backendName(b)));
      const byAddress = new Map(sorted.map((backend) => [backend.address, backend]));
      for (const { address } of backends) {
        const member = this.#member(WHOLE_SERVICE, address);
        // A pod that lacks this named port cannot serve it, so another stands in.
        const backend = byAddress.get(address) ?? sorted[member % sorted.length];
        if (backend === undefined) continue;
        const instead = [backend.address, backend.port ?? port];
        if (!sameItems(instead, [address, port])) this.#add(exceptions, [...portFields(decision), member], instead);
      }
    }
    return { name: WHOLE_SERVICE, side: 'outside', backends, users };
  }

  #addPort(decision: ServicePortDecision, { outside, otherwise }: Backends, family: Family): void {
    const delivery = goto(`${this.#service.localTraffic ? 'direct' : 'masqueraded'}${family}`);
    const noBackend = otherwise === 'drop' ? { verdict: otherwise } : goto('refuse');
    this.elements.push(portElement(BY_FAMILY[family].ports, decision, [outside.length > 0 ? delivery : noBackend]));
  }

  #addGroup({ name, side, backends, users }: BackendGroup, family: Family): void {
    const sets = BY_FAMILY[family];
    const seconds = this.#affinitySeconds;
    const group = this.#number(name) * 4 + VARIANT[side] + (family === 6 ? VARIANT.ipv6 : 0);
    const usual = users[0]?.port ?? 0;
    const sameNumber = name !== WHOLE_SERVICE && users.every(({ port }) => port === usual);
    for (const { decision, port } of users) {
      const key = portFields(decision);
      if (side === 'outside') this.elements.push(portElement(sets.groups, decision, [group]));
      else this.elements.push(element(sets.insidePorts, key), element(sets.insideGroups, key, [group]));
      if (!sameNumber && port !== 0) this.#add(sets.targetPorts, key, [port]);
    }

    const sorted = seconds ? backends.toSorted((a, b) => compareText(backendName(a), backendName(b))) : backends;
    const placed = this.#place(`${name} ${family} ${side}`, sorted, seconds ? ({ address }) => address : backendName);
    if (placed.length === 0) return;
    placed.forEach(({ address, port = sameNumber ? usual : undefined }, index) => {
      const choice = seconds ? this.#member(name, address) : index + 1;
      if (port === undefined) this.#add(sets.backendAddresses, [group, choice], [address]);
      else this.#add(sets.backends, [group, choice], [address, port]);
      if (!seconds) return;
      this.#add(GROUPS.slots, [group, index + 1], [choice]);
      this.#add(GROUPS.members, [group, choice]);
    });
    const draw = `meta priority set numgen random mod ${placed.length} offset 1`;
    this.#addChain(GROUPS.sizes, group, `draw_of_${placed.length}`, draw);
    const remember = `update @${sets.affinity.name} { ${AFFINITY_KEY[family]} timeout ${seconds}s : meta priority }`;
    if (seconds) this.#addChain(sets.groupTimeouts, group, `remember${family}_for_${seconds}s`, remember);
  }

  /** These backends see their clients' addresses. */
  #addDirect(ports: ReadonlyMap<ServicePortDecision, Backends>, family: Family): void {
    const addPort = (port: number): unknown => this.elements.push(portElement(DIRECT_PORTS, onePort('tcp', port)));
    const lists = new Set<readonly Backend[]>();
    for (const [decision, { port, serving }] of ports) {
      lists.add(serving);
      if (decision.protocol !== 'tcp') continue;
      if (decision.kind === 'range') this.elements.push(portElement(DIRECT_PORTS, decision));
      else if (port !== 0) addPort(port);
    }
    for (const { address, port } of [...lists].flat()) {
      this.#add(BY_FAMILY[family].directBackends, [address, address]);
      if (port !== undefined) addPort(port);
    }
  }

  #addChain(map: NftSet, group: number, chain: string, rule: string): void {
    this.elements.push(chainElement({ name: chain, rules: [rule] }));
    this.#add(map, [group], [jump(chain)]);
  }

  #place(list: string, backends: readonly Backend[], nameOf: (backend: Backend) => string): Backend[] {
    const placed = keepPlaces(this.#before.places.get(list) ?? [], backends, nameOf);
    this.places.set(list, placed.map(nameOf));
    return placed;
  }

  #member(group: string, address: string): number {
    return MEMBER + this.#number(`${group} ${address}`);
  }

  #number(name: string): number {
    return cached(
      this.numbers,
      name,
      () => this.#before.numbers.get(name) ?? this.#pool.take(`${keyOf(this.#service)} ${name}`),
    );
  }

  #add(set: NftSet, key: readonly Field[], value?: readonly Field[]): void {
    this.elements.push(element(set, key, value));
  }
}
