// Runs the agent's own planner for nodes that it is not on.
import type { Desired } from '../model/enforced.ts';
import { type EndpointSlice, type Node, type PoolNodes, poolOf, type Service } from '../model/objects.ts';
import type { PolicySettings } from '../model/settings.ts';
import { claimsOf, type ServiceClaims } from '../policy/claims.ts';
import { listening } from '../policy/listening.ts';
import { Planner } from '../policy/planner.ts';
import { groupBy } from '../util/collections.ts';
import type { Inventory, ListedPod } from './inventory.ts';

/** What to plan with, in place of the inventory's own objects. */
interface Overrides {
  readonly nodes?: readonly Node[];
  readonly services?: readonly Service[];
}

export class Forecast {
  readonly services: readonly Service[];
  readonly settings: PolicySettings;
  readonly #selecting: readonly ServiceClaims[];
  readonly #podsByNode: Map<string | undefined, ListedPod[]>;
  readonly #slicesByService: Map<string, EndpointSlice[]>;
  readonly #poolNodes = new Map<string | undefined, PoolNodes>();

  constructor(inventory: Inventory, settings: PolicySettings, { nodes, services }: Overrides = {}) {
    this.services = services ?? inventory.serviceRecords();
    this.settings = settings;
    this.#selecting = claimsOf({ services: this.services, pods: [] }).services.filter(
      ({ selector }) => selector.length > 0,
    );
    this.#podsByNode = groupBy(inventory.pods.values(), ({ node }) => node);
    this.#slicesByService = groupBy(inventory.slices.values(), ({ service }) => service);
    for (const [pool, members] of groupBy(nodes ?? inventory.nodes.values(), (node) => this.poolOf(node))) {
      if (pool !== undefined) this.#poolNodes.set(pool, { pool, names: members.map(({ name }) => name) });
    }
  }

  /** Input with no EndpointSlices at all says nothing of backends. */
  get knowsBackends(): boolean {
    return this.#slicesByService.size > 0;
  }

  poolOf(node: Node): string | undefined {
    return poolOf(node, this.settings.poolLabel);
  }

  /** Two nodes of a pool with the same traits reach the same outcome, so one is planned for both. */
  traitsOf(node: Node): string {
    if (this.#podsByNode.has(node.name)) return `node ${node.name}`;
    return this.#selecting.map((claims) => Number(listening(claims, node, this.settings).open)).join('');
  }

  /** What only the node knows is left out: its host's listeners, and the ports that it has leased. */
  desiredOn(node: Node, services = this.services): Desired {
    const pods = (this.#podsByNode.get(node.name) ?? []).map(({ pod }) => pod);
    return new Planner(this.settings).plan({
      mode: 'enforce',
      rules: {
        closed: 'release',
        guardRange: this.settings.guardRange,
        nodeportAddresses: 'primary',
        protectedPorts: this.settings.protectedPorts,
        markBit: 0,
        labelBit: 0,
      },
      origin: { view: 'live', podsConfirmed: true, slicesConfirmed: true },
      records: { node, services, pods, poolNodes: this.#poolNodes.get(this.poolOf(node)) },
      host: { listeners: [], addresses: [], uplinkAddresses: [], uplinks: [], sandboxes: [], ipvsAddresses: undefined },
      rebooted: false,
      slicesOf: (service) => this.#slicesByService.get(service) ?? [],
      changedServices: new Set(),
    });
  }
}
