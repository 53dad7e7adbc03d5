// Runs the agent's own policy for nodes that it is not on.

import type { Decision, Outcome, ServiceTarget } from '../model/decisions.ts';
import { type Backend, type Desired, targetKey } from '../model/enforced.ts';
import {
  describeOwner,
  type EndpointSlice,
  keyOf,
  type Node,
  type ObjectRef,
  poolOf,
  type Service,
  type ServicePort,
} from '../model/objects.ts';
import type { PolicySettings } from '../model/settings.ts';
import { AddressBook } from '../policy/address-book.ts';
import { resolveBackends } from '../policy/backends.ts';
import { type ServiceClaims, serviceClaims } from '../policy/claims.ts';
import { decide } from '../policy/decide.ts';
import { listening } from '../policy/listening.ts';
import { Planner } from '../policy/planner.ts';
import { groupBy } from '../util/collections.ts';
import type { Findings } from './findings.ts';
import { gatewayServices } from './gateways.ts';
import type { Inventory, ListedPod } from './inventory.ts';

/** What will become of a port whose NodePort the API server has yet to choose. */
export interface Unallocated {
  readonly owner: Service;
  readonly port: ServicePort;
  readonly decision: Decision;
}

const NO_SANDBOXES = new AddressBook([], false);

export class Forecast {
  readonly services: readonly ServiceClaims[];
  readonly settings: PolicySettings;
  readonly #selecting: readonly ServiceClaims[];
  readonly #labels: Map<ObjectRef, string>;
  readonly #podsByNode: Map<string | undefined, ListedPod[]>;
  readonly #slicesByService: Map<string, EndpointSlice[]>;
  readonly #nodesByPool: Map<string | undefined, Node[]>;
  /** Copies of the Services that lack NodePorts, numbered 1, 2, 3 and so on, which `decide` can judge apart. */
  readonly #standIns: ServiceClaims[] = [];
  readonly #unallocated: Omit<Unallocated, 'decision'>[] = [];

  constructor(inventory: Inventory, nodes: readonly Node[], settings: PolicySettings, findings: Findings) {
    const pods = [...inventory.pods.values()];
    const toCome = gatewayServices(inventory, findings);
    const listed = [...inventory.services.values()].flatMap(({ service }) => service ?? []);
    this.services = [...listed, ...toCome.keys()].map(serviceClaims);
    this.settings = settings;
    this.#selecting = this.services.filter(({ selector }) => selector.length > 0);
    this.#labels = new Map<ObjectRef, string>([
      ...toCome,
      ...pods.map(({ claims, label }) => [claims.pod, label] as const),
    ]);
    this.#podsByNode = groupBy(pods, ({ node }) => node);
    this.#slicesByService = groupBy(inventory.slices.values(), ({ service }) => service);
    this.#nodesByPool = groupBy(nodes, (node) => poolOf(node, settings.poolLabel));
    for (const claims of this.services) this.#addStandIn(claims);
  }

  labelOf(owner: ObjectRef): string {
    return this.#labels.get(owner) ?? describeOwner(owner);
  }

  /** Two nodes of a pool with the same traits reach the same outcome, so one is asked for both. */
  traitsOf(node: Node): string {
    if (this.#podsByNode.has(node.name)) return `node ${node.name}`;
    return this.#selecting.map((claims) => Number(listening(claims, node, this.settings).open)).join('');
  }

  /** What only the node knows is left out: its host's listeners, and the ports that it has leased. */
  outcomeOn(node: Node): Outcome {
    const pods = (this.#podsByNode.get(node.name) ?? []).map(({ claims }) => claims);
    return decide(
      { services: this.services, pods },
      { node, settings: this.settings, listeners: [], leases: undefined },
    );
  }

  unallocatedOn(node: Node): Unallocated[] {
    const settings = { ...this.settings, protectedPorts: [] };
    const { decisions } = decide(
      { services: this.#standIns, pods: [] },
      { node, settings, listeners: [], leases: undefined },
    );
    return decisions.flatMap((decision) => {
      const unallocated = this.#unallocated[decision.first - 1];
      return unallocated ? [{ ...unallocated, decision }] : [];
    });
  }

  /** Input with no EndpointSlices at all says nothing of backends. */
  get knowsBackends(): boolean {
    return this.#slicesByService.size > 0;
  }

  /** All that the node's agent would put in the kernel, backends included. */
  desiredOn(node: Node): Desired {
    const pool = poolOf(node, this.settings.poolLabel);
    const poolNodes =
      pool === undefined ? undefined : { pool, names: this.#nodesByPool.get(pool)?.map(({ name }) => name) ?? [] };
    const pods = (this.#podsByNode.get(node.name) ?? []).map(({ claims }) => claims.pod);
    return new Planner(this.settings).plan({
      mode: 'enforce',
      rules: { closed: 'release', guardRange: this.settings.guardRange, nodeportAddresses: 'primary', markBit: 0 },
      origin: { view: 'live', podsConfirmed: true, slicesConfirmed: true },
      records: { node, services: this.services.map(({ service }) => service), pods, poolNodes },
      host: { listeners: [], sandboxes: [], ipvsAddresses: undefined },
      rebooted: false,
      slicesOf: (key) => this.#slicesByService.get(key) ?? [],
      changedServices: new Set(),
    });
  }

  backendsOn(node: Node, target: ServiceTarget): Backend[] {
    const pool = poolOf(node, this.settings.poolLabel);
    const poolNodes = new Set(pool === undefined ? [] : this.#nodesByPool.get(pool)?.map(({ name }) => name));
    const slices = this.#slicesByService.get(keyOf(target.service)) ?? [];
    const { targets } = resolveBackends(serviceClaims(target.service), slices, {
      node,
      poolNodes,
      addresses: NO_SANDBOXES,
    });
    return target.service.families.flatMap((family) => targets.get(targetKey(target, family))?.outside ?? []);
  }

  #addStandIn(claims: ServiceClaims): void {
    const owner = claims.service;
    const ports = owner.ports
      .filter(({ nodePort }) => nodePort === undefined)
      .map((port) => ({ ...port, nodePort: this.#unallocated.push({ owner, port }) }));
    const service = { ...owner, ports, healthCheckNodePort: undefined };
    if (ports.length > 0) this.#standIns.push({ ...claims, service, requests: [], ranges: [], problems: [] });
  }
}
