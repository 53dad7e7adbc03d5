import {
  type EndpointSlice,
  keyOf,
  type Node,
  oldestFirst,
  type Pod,
  type PoolNodes,
  type Records,
  type Service,
} from '../model/objects.ts';
import { sameData } from '../util/same-data.ts';
import { type RecordOf, STORED_KINDS, type StoredKind } from './kinds.ts';

/** Slim records by `namespace/name`. An update that changes no kept field changes nothing. */
export class Collection<T> {
  readonly #items = new Map<string, T>();
  readonly #changed: (before: T | undefined, after: T | undefined) => void;
  readonly #order: ((a: T, b: T) => number) | undefined;

  /** A list is stored in `order`, which makes sorting the same way later a single pass. */
  constructor(changed: (before: T | undefined, after: T | undefined) => void, order?: (a: T, b: T) => number) {
    this.#changed = changed;
    this.#order = order;
  }

  values(): IterableIterator<T> {
    return this.#items.values();
  }

  /** `undefined` deletes. */
  set(key: string, item: T | undefined): void {
    const before = this.#items.get(key);
    if (sameData(before, item)) return;
    if (item === undefined) this.#items.delete(key);
    else this.#items.set(key, item);
    this.#changed(before, item);
  }

  replace(items: ReadonlyMap<string, T>): void {
    for (const key of this.#items.keys()) if (!items.has(key)) this.set(key, undefined);
    const order = this.#order;
    for (const [key, item] of order ? [...items].sort((a, b) => order(a[1], b[1])) : items) this.set(key, item);
  }
}

/** What happened since the reconciler last looked. */
export interface Changes {
  /** The keys of the Services whose slices changed. */
  readonly slicesOf: Set<string>;
  /** When the first of these changes arrived, on the clock of `performance.now`. */
  since: number | undefined;
}

type Collections = { readonly [Name in StoredKind]: Collection<RecordOf<Name>> };

/** This node's view of the cluster. Sources write it; the reconciler reads it. */
export class ClusterStore {
  readonly services = new Collection<Service>(() => this.#recordsChanged(), oldestFirst);
  readonly pods = new Collection<Pod>(() => this.#recordsChanged());
  readonly slices = new Collection<EndpointSlice>((before, after) => this.#index(before, after));
  readonly #collections: Collections = this;
  readonly #slicesByService = new Map<string, Set<EndpointSlice>>();
  /** Tells the reconciler to look again. Sources also call it when their own state changes. */
  readonly notify: () => void;
  #node: Node | undefined;
  #poolNodes: PoolNodes | undefined;
  #records: Records | undefined;
  #changes = noChanges();

  constructor(notify: () => void) {
    this.notify = notify;
  }

  collection<Name extends StoredKind>(name: Name): Collection<RecordOf<Name>> {
    return this.#collections[name];
  }

  get node(): Node | undefined {
    return this.#node;
  }

  /** There is no way to delete it: a node whose object is gone keeps its last pool. */
  setNode(node: Node): void {
    if (sameData(this.#node, node)) return;
    this.#node = node;
    this.#recordsChanged();
  }

  /** Missing until the Node is known. */
  get records(): Records | undefined {
    this.#records ??= this.#node && {
      node: this.#node,
      services: [...this.services.values()],
      pods: [...this.pods.values()],
      poolNodes: this.#poolNodes,
    };
    return this.#records;
  }

  /** Fills the store from a snapshot. */
  restore({ node, poolNodes, ...records }: Records, slices: readonly EndpointSlice[]): void {
    const lists = { ...records, slices };
    this.setNode(node);
    for (const name of STORED_KINDS)
      this.collection(name).replace(new Map(lists[name].map((one) => [keyOf(one), one])));
    if (poolNodes) this.setPoolNodes(poolNodes.pool, poolNodes.names);
  }

  setPoolNodes(pool: string, names: Iterable<string>): void {
    const poolNodes = { pool, names: [...names].sort() };
    if (sameData(this.#poolNodes, poolNodes)) return;
    this.#poolNodes = poolNodes;
    this.#recordsChanged();
  }

  slicesOf(service: string): readonly EndpointSlice[] {
    return [...(this.#slicesByService.get(service) ?? [])];
  }

  takeChanges(): Changes {
    const changes = this.#changes;
    this.#changes = noChanges();
    return changes;
  }

  #index(before: EndpointSlice | undefined, after: EndpointSlice | undefined): void {
    if (before !== undefined) {
      const slices = this.#slicesByService.get(before.service);
      slices?.delete(before);
      if (slices?.size === 0) this.#slicesByService.delete(before.service);
      this.#changes.slicesOf.add(before.service);
    }
    if (after !== undefined) {
      this.#slicesByService.set(after.service, (this.#slicesByService.get(after.service) ?? new Set()).add(after));
      this.#changes.slicesOf.add(after.service);
    }
    this.#note();
  }

  #recordsChanged(): void {
    this.#records = undefined;
    this.#note();
  }

  #note(): void {
    this.#changes.since ??= performance.now();
    this.notify();
  }
}

function noChanges(): Changes {
  return { slicesOf: new Set(), since: undefined };
}
