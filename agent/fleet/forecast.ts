// Runs the agent's own policy for nodes that it is not on.

import type { Decision, Outcome, PolicySettings, ServiceTarget } from '../model/decisions.ts';
import {
  describeOwner,
  type EndpointSlice,
  keyOf,
  type Node,
  type Owner,
  type Service,
  type ServicePort,
} from '../model/objects.ts';
import { AddressBook } from '../policy/address-book.ts';
import { type Backend, backends } from '../policy/backends.ts';
import { type ServiceClaims, serviceClaims } from '../policy/claims.ts';
import { decide } from '../policy/decide.ts';
import { listening, poolOf } from '../policy/listening.ts';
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
  readonly #labels: Map<Owner, string>;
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
    this.#labels = new Map<Owner, string>([
      ...toCome,
      ...pods.map(({ claims, label }) => [claims.pod, label] as const),
    ]);
    this.#podsByNode = groupBy(pods, ({ node }) => node);
    this.#slicesByService = groupBy(inventory.slices.values(), ({ service }) => service);
    this.#nodesByPool = groupBy(nodes, (node) => poolOf(node, settings.poolLabel));
    for (const claims of this.services) this.#addStandIn(claims);
  }

  labelOf(owner: Owner): string {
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

  backendsOn(node: Node, target: ServiceTarget): Backend[] {
    const pool = poolOf(node, this.settings.poolLabel);
    const poolNodes = new Set(pool === undefined ? [] : this.#nodesByPool.get(pool)?.map(({ name }) => name));
    const slices = this.#slicesByService.get(keyOf(target.service)) ?? [];
    const around = { node, poolNodes, addresses: NO_SANDBOXES };
    return target.service.families.flatMap((family) => backends(target, family, slices, around).outside);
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
