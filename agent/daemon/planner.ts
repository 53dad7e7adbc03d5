// Joins the cluster's records and the host's facts, and asks policy again only about what changed.

import type { Source } from '../cluster/source.ts';
import type { Changes, ClusterStore } from '../cluster/store.ts';
import type { Addresses } from '../dataplane/render/elements.ts';
import type { Desired } from '../dataplane/render/ruleset.ts';
import type { HostFacts, HostWatcher } from '../host/watcher.ts';
import { Networks } from '../model/addresses.ts';
import type { Leases, Outcome } from '../model/decisions.ts';
import { keyOf, type Node, type Pod, type Service } from '../model/objects.ts';
import type { Settings } from '../model/settings.ts';
import { AddressBook } from '../policy/address-book.ts';
import { backends, type Topology } from '../policy/backends.ts';
import { type Claims, type PodClaims, podClaims, type ServiceClaims, serviceClaims } from '../policy/claims.ts';
import { decide } from '../policy/decide.ts';
import { poolOf } from '../policy/listening.ts';
import { serviceOnNode } from '../policy/service-on-node.ts';
import { cached } from '../util/collections.ts';

const EVERY_ADDRESS = ['0.0.0.0/0', '::/0'];

export interface Plan {
  readonly desired: Desired;
  /** The keys of the Services whose backends may have changed since the last plan. */
  readonly rerouted: ReadonlySet<string> | 'all';
  /** Ports were decided again, rather than only backends chosen. */
  readonly decided: boolean;
  /** When the oldest cluster change behind it arrived. */
  readonly since: number | undefined;
}

export interface PlannerContext {
  readonly settings: Settings;
  readonly store: ClusterStore;
  readonly source: Source;
  readonly host: HostWatcher;
  /** The snapshot's pod addresses are from before a reboot. */
  readonly rebooted: boolean;
}

export class Planner {
  /** Missing until the first plan, unless the snapshot had them. */
  leases: Leases | undefined;
  readonly #context: PlannerContext;
  readonly #serviceClaims = new WeakMap<Service, ServiceClaims>();
  readonly #podClaims = new WeakMap<Pod, PodClaims>();
  #last: { desired: Desired; facts: HostFacts; stale: string; yielding: readonly object[] } | undefined;

  constructor(context: PlannerContext) {
    this.#context = context;
  }

  get desired(): Desired | undefined {
    return this.#last?.desired;
  }

  claims(): Claims {
    const { services, pods } = this.#context.store;
    return {
      services: Array.from(services.values(), (service) => cached(this.#serviceClaims, service, serviceClaims)),
      pods: Array.from(pods.values(), (pod) => cached(this.#podClaims, pod, podClaims)),
    };
  }

  /** Tells the source what forwarding will need, so that it is there before the first sync. */
  announceNeeds(node: Node, claims: Claims = this.claims()): void {
    const { settings, source } = this.#context;
    const forwarded = claims.services.filter((service) => serviceOnNode(service, node, settings).wantsForwarding);
    source.need({
      slices: settings.serve === 'all' || forwarded.length > 0,
      pool: forwarded.some(({ scope }) => scope === 'pool') ? poolOf(node, settings.poolLabel) : undefined,
    });
  }

  async plan(known: Node): Promise<Plan> {
    const { settings, store, host } = this.#context;
    const last = this.#last;
    const changes = store.takeChanges();
    // Read together with the changes, which may be newer than the caller's copy.
    const node = store.node ?? known;
    const stale = `${this.#isStale('pods')} ${this.#isStale('endpointslices')}`;
    const restored = stale !== last?.stale;
    if (last && !restored && !changes.claims && !changes.surroundings && host.facts === last.facts) {
      return { desired: last.desired, rerouted: changes.slicesOf, decided: false, since: changes.since };
    }

    const claims = this.claims();
    this.announceNeeds(node, claims);
    const yielding = [
      ...claims.services.filter(asksForPorts),
      ...claims.pods.filter(({ publish }) => publish.length > 0),
    ];
    const newcomer = changes.surroundings || yielding.some((claim, index) => claim !== last?.yielding[index]);
    await host.watchListeners(yielding.length > 0, newcomer);
    if (claims.pods.some(({ pod }) => pod.ports.length > 0) || last === undefined) host.readSandboxes();

    const { facts } = host;
    const outcome = decide(claims, { node, settings, listeners: facts.listeners, leases: this.leases });
    this.leases = outcome.leases;
    const desired = this.#desire(outcome, node, claims, facts);
    this.#last = { desired, facts, stale, yielding };
    if (facts.sandboxes !== last?.facts.sandboxes) this.#addLocalBackends(changes);
    return {
      desired,
      rerouted: restored || changes.surroundings ? 'all' : changes.slicesOf,
      decided: true,
      since: changes.since,
    };
  }

  /** Apart from `plan`, whose variables these closures would keep alive, and through `last` every earlier plan. */
  #desire(outcome: Outcome, node: Node, claims: Claims, facts: HostFacts): Desired {
    const { store } = this.#context;
    const around = this.#surroundings(node, outcome.pool, facts);
    const podAddresses = new AddressBook(facts.sandboxes, this.#isStale('pods'));
    return {
      outcome,
      pods: claims.pods.map(({ pod }) => pod),
      addresses: this.#addresses(node, claims, facts),
      backendsOf: (target, family) => backends(target, family, store.slicesOf(keyOf(target.service)), around),
      addressesOf: (pod) => podAddresses.ofLocalPod(pod, pod.addresses),
    };
  }

  #isStale(resource: 'pods' | 'endpointslices'): boolean {
    const { rebooted, settings, source } = this.#context;
    return rebooted && !settings.stableAddresses && !source.hasRead(resource);
  }

  #surroundings(node: Node, pool: string | undefined, { sandboxes }: HostFacts): Topology {
    const { poolNodes } = this.#context.store;
    return {
      node,
      poolNodes: new Set(poolNodes?.pool === pool ? poolNodes?.names : []),
      addresses: new AddressBook(sandboxes, this.#isStale('endpointslices')),
    };
  }

  #addresses(node: Node, { pods }: Claims, { sandboxes, ipvsAddresses = [] }: HostFacts): Addresses {
    const { nodeportAddresses: selected } = this.#context.settings;
    const primary = node.addresses.length > 0 ? node.addresses : EVERY_ADDRESS;
    // Some CNIs hand out addresses that have nothing to do with the Node's pod CIDRs.
    const podAddresses = [
      ...pods.flatMap(({ pod }) => (pod.hostNetwork ? [] : pod.addresses)),
      ...sandboxes.flatMap(({ addresses }) => addresses),
    ];
    return {
      nodeport: new Networks(selected === 'primary' ? primary : selected === 'all' ? EVERY_ADDRESS : selected),
      localPods: new Networks([...node.podCidrs, ...podAddresses]),
      ipvs: ipvsAddresses,
    };
  }

  #addLocalBackends({ slicesOf }: Changes): void {
    for (const { service, endpoints } of this.#context.store.slices.values()) {
      if (endpoints.some(({ pod }) => pod !== undefined)) slicesOf.add(service);
    }
  }
}

function asksForPorts({ requests, ranges }: ServiceClaims): boolean {
  return requests.length > 0 || ranges.length > 0;
}
