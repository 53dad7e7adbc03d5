import { type EndpointSlice, type Node, oldestFirst, type Pod, type Service } from '../model/objects.ts';
import { sameData } from '../util/same-data.ts';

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

export interface PoolNodes {
  readonly pool: string;
  readonly names: readonly string[];
}

/** What happened since the reconciler last looked. */
export interface Changes {
  /** The Node, a Service or a pod changed, so ports must be decided again. */
  claims: boolean;
  /** The Node or its pool changed, so every Service's backends must be chosen again. */
  surroundings: boolean;
  /** The keys of the Services whose slices changed. */
  readonly slicesOf: Set<string>;
  /** When the first of these changes arrived, on the clock of `performance.now`. */
  since: number | undefined;
}

/** This node's view of the cluster. Sources write it; the reconciler reads it. */
export class ClusterStore {
  readonly services = new Collection<Service>(() => this.#note({ claims: true }), oldestFirst);
  readonly pods = new Collection<Pod>(() => this.#note({ claims: true }));
  readonly slices = new Collection<EndpointSlice>((before, after) => this.#index(before, after));
  readonly #slicesByService = new Map<string, Set<EndpointSlice>>();
  /** Tells the reconciler to look again. Sources also call it when their own state changes. */
  readonly notify: () => void;
  #node: Node | undefined;
  #poolNodes: PoolNodes | undefined;
  #changes = noChanges();

  constructor(notify: () => void) {
    this.notify = notify;
  }

  get node(): Node | undefined {
    return this.#node;
  }

  /** There is no way to delete it: a node whose object is gone keeps its last pool. */
  setNode(node: Node): void {
    if (sameData(this.#node, node)) return;
    this.#node = node;
    this.#note({ claims: true, surroundings: true });
  }

  get poolNodes(): PoolNodes | undefined {
    return this.#poolNodes;
  }

  setPoolNodes(pool: string, names: Iterable<string>): void {
    const poolNodes = { pool, names: [...names].sort() };
    if (sameData(this.#poolNodes, poolNodes)) return;
    this.#poolNodes = poolNodes;
    this.#note({ surroundings: true });
  }

  slicesOf(service: string): Iterable<EndpointSlice> {
    return this.#slicesByService.get(service) ?? [];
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
    this.#note({});
  }

  #note(what: Partial<Pick<Changes, 'claims' | 'surroundings'>>): void {
    Object.assign(this.#changes, what);
    this.#changes.since ??= performance.now();
    this.notify();
  }
}

function noChanges(): Changes {
  return { claims: false, surroundings: false, slicesOf: new Set(), since: undefined };
}
