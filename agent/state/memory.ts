import { join } from 'node:path';
import type { Logger } from 'pino';
import type { Source } from '../cluster/source.ts';
import type { ClusterStore } from '../cluster/store.ts';
import { CniCache } from '../dataplane/cni-cache.ts';
import { bootId } from '../dataplane/host.ts';
import type { Leases, Outcome } from '../policy/decisions.ts';
import { keyOf, type Named, type Node } from '../policy/objects.ts';
import type { Settings } from '../settings.ts';
import { FILES } from './files.ts';
import { loadSnapshot, type SavedState, type Snapshot, setAside } from './snapshot.ts';

/** What passes from one agent to the next: fills the store from the snapshot, and the snapshot from the store. */
export class Memory {
  readonly bootId = bootId();
  readonly cni: CniCache;
  readonly #directory: string;
  readonly #store: ClusterStore;
  readonly #log: Logger;
  #snapshot: Snapshot | undefined;

  constructor({ stateDir, nodeName, cniCacheDir }: Settings, store: ClusterStore, log: Logger) {
    this.#directory = stateDir;
    this.#store = store;
    this.#log = log;
    this.#snapshot = loadSnapshot(stateDir, nodeName, log);
    const state = this.#snapshot?.state;
    this.cni = new CniCache(cniCacheDir, state?.cni, state?.bootId !== this.bootId);
    if (state === undefined) return;
    store.setNode(state.node);
    store.services.replace(byKey(state.services));
    store.pods.replace(byKey(state.pods));
    store.slices.replace(byKey(state.slices));
    if (state.poolNodes) store.setPoolNodes(state.poolNodes.pool, state.poolNodes.names);
  }

  /** The one that the agent started from, unless it has proved to be another Node's. */
  get snapshot(): Snapshot | undefined {
    return this.#snapshot;
  }

  get addressesPredateBoot(): boolean {
    return this.#snapshot !== undefined && this.#snapshot.state.addressesBootId !== this.bootId;
  }

  /** Only the API server can tell that a Node of this name is a new one. Returns whether the snapshot was dropped. */
  dropIfForeign(node: Node): boolean {
    const saved = this.#snapshot?.state.node.uid;
    if (!saved || !node.uid || saved === node.uid) return false;
    this.#snapshot = undefined;
    for (const name of [FILES.snapshot, FILES.previous]) {
      setAside(join(this.#directory, name), `it belongs to an earlier Node of this name, with UID ${saved}`, this.#log);
    }
    return true;
  }

  /** In a fixed order and without bystanders, so that the same cluster always gives the same bytes. */
  capture(node: Node, source: Source, outcome: Outcome | undefined, leases: Leases | undefined): SavedState {
    const store = this.#store;
    const targets = (outcome?.decisions ?? []).flatMap((decision) =>
      decision.state === 'forwarded' ? decision.target : [],
    );
    const forwarded = new Set(targets.flatMap((target) => (target.kind === 'service' ? keyOf(target.service) : [])));
    const slices = sorted([...forwarded].flatMap((service) => [...store.slicesOf(service)]));
    const pods = sorted(store.pods.values()).filter(
      ({ ports, annotations, hostNetwork }) =>
        !hostNetwork && (ports.some(({ hostPort }) => hostPort) || Object.keys(annotations).length > 0),
    );
    const confirmed =
      (pods.length === 0 || source.hasRead('pods')) && (slices.length === 0 || source.hasRead('endpointslices'));
    return {
      bootId: this.bootId,
      addressesBootId: (!confirmed && this.#snapshot?.state.addressesBootId) || this.bootId,
      node,
      services: sorted(store.services.values()),
      pods,
      slices,
      poolNodes: targets.some((target) => target.kind === 'service' && target.scope === 'pool')
        ? store.poolNodes
        : undefined,
      leases,
      cni: this.cni.memory,
    };
  }
}

function byKey<T extends Named>(items: readonly T[]): Map<string, T> {
  return new Map(items.map((item) => [keyOf(item), item]));
}

function sorted<T extends Named>(items: Iterable<T>): T[] {
  const all = byKey([...items]);
  return [...all.keys()].sort().flatMap((key) => all.get(key) ?? []);
}
