import { join } from 'node:path';
import type { Logger } from 'pino';
import type { Source } from '../cluster/source.ts';
import type { ClusterStore } from '../cluster/store.ts';
import { CniCache } from '../host/cni-cache.ts';
import { bootId } from '../host/proc.ts';
import type { Leases, Outcome } from '../model/decisions.ts';
import { keyOf, type Named, type Node, oldestFirst, type Service } from '../model/objects.ts';
import type { Settings } from '../model/settings.ts';
import { FILES } from '../state/files.ts';
import { loadSnapshot, type SavedState, type Snapshot, setAside } from '../state/snapshot.ts';
import { compareText } from '../util/text.ts';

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

  /** In a fixed order and without bystanders, so that the same cluster always gives the same state. */
  capture(
    node: Node,
    source: Source,
    outcome: Outcome | undefined,
    leases: Leases | undefined,
    enforcing: boolean,
  ): SavedState {
    const store = this.#store;
    const forwarded = new Set<Service>();
    let poolScoped = false;
    for (const decision of outcome?.decisions ?? []) {
      if (decision.state !== 'forwarded' || decision.target.kind !== 'service') continue;
      forwarded.add(decision.target.service);
      poolScoped ||= decision.target.scope === 'pool';
    }
    const slices = [...forwarded].flatMap((service) =>
      [...store.slicesOf(keyOf(service))].sort((a, b) => compareText(a.name, b.name)),
    );
    const pods = [...store.pods.values()]
      .sort(oldestFirst)
      .filter(
        ({ ports, annotations, hostNetwork }) =>
          !hostNetwork && (ports.some(({ hostPort }) => hostPort) || Object.keys(annotations).length > 0),
      );
    const confirmed =
      (pods.length === 0 || source.hasRead('pods')) && (slices.length === 0 || source.hasRead('endpointslices'));
    return {
      bootId: this.bootId,
      enforcing,
      addressesBootId: (!confirmed && this.#snapshot?.state.addressesBootId) || this.bootId,
      node,
      services: [...store.services.values()].sort(oldestFirst),
      pods,
      slices,
      poolNodes: poolScoped ? store.poolNodes : undefined,
      leases,
      cni: this.cni.memory,
    };
  }
}

function byKey<T extends Named>(items: readonly T[]): Map<string, T> {
  return new Map(items.map((item) => [keyOf(item), item]));
}
