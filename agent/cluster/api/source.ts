import type { V1Node, V1ObjectMeta } from '@kubernetes/client-node';
import type { Node } from '../../model/objects.ts';
import type { Needs, Resource } from '../../model/resources.ts';
import { messageOf } from '../../util/errors.ts';
import { LogOnce } from '../../util/log-once.ts';
import { KINDS, type KindName, type ObjectOf, pathOf, type RecordOf, type StoredKind } from '../kinds.ts';
import type { Source, SourceContext } from '../source.ts';
import { type ApiClient, hasStatus } from './client.ts';
import { type Reflection, Reflector } from './reflector.ts';

export interface ApiSourceOptions {
  readonly kinds: readonly KindName[];
  readonly watchTimeout: number;
}

interface Watch {
  readonly stop: AbortController;
  listed: boolean;
  /** Set while its requests fail. */
  failure?: 'refused' | 'other';
}

type Subject<T, Slim> = Omit<Reflection<T, Slim>, 'healthy' | 'failed'>;
type Filter = Pick<Subject<unknown, unknown>, 'query' | 'optionalFieldSelector'>;

/** Feeds the store from the API server, one watch per resource. */
export class ApiSource implements Source {
  readonly #client: ApiClient;
  readonly #context: SourceContext;
  readonly #options: ApiSourceOptions;
  readonly #watches = new Map<Resource, Watch>();
  readonly #refusals = new LogOnce((message) => this.#context.log.error(message));
  readonly #outages = new LogOnce((message) => this.#context.log.warn(message));
  #pool: string | undefined;
  #stopped = false;

  constructor(client: ApiClient, context: SourceContext, options: ApiSourceOptions) {
    this.#client = client;
    this.#context = context;
    this.#options = options;
  }

  get complete(): boolean {
    return this.#watches.size > 0 && [...this.#watches.values()].every(({ listed }) => listed);
  }

  get failing(): boolean {
    return [...this.#watches.values()].some(({ failure }) => failure !== undefined);
  }

  get refused(): boolean {
    // Without these two no new port can be decided.
    return [this.#watches.get('services'), this.#watches.get('node')].some((watch) => watch?.failure === 'refused');
  }

  hasRead(resource: Resource): boolean {
    return this.#watches.get(resource)?.listed ?? false;
  }

  async run(signal: AbortSignal): Promise<void> {
    this.#watchOwnNode();
    // One watch for both types, so that a change from one to the other never looks like a deletion.
    this.#watchKind('services', { optionalFieldSelector: 'spec.type!=ClusterIP,spec.type!=ExternalName' });
    this.#watchKind('pods', { query: { fieldSelector: `spec.nodeName=${this.#context.nodeName}` } });
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    this.#stopped = true;
    for (const { stop } of this.#watches.values()) stop.abort();
  }

  need({ slicesOf, pool }: Needs): void {
    const { monitor } = this.#context;
    if (slicesOf.length > 0 && !this.#watches.has('endpointslices')) {
      this.#watchKind('slices', { query: { labelSelector: '!service.kubernetes.io/headless' } });
    }
    if (pool === undefined || pool === this.#pool) return;
    this.#pool = pool;
    this.#watches.get('pool_nodes')?.stop.abort();
    monitor.healthy('pool_nodes');
    this.#watchPool(pool);
  }

  #watchKind<Name extends StoredKind>(name: Name, filter: Filter): void {
    if (!this.#options.kinds.includes(name)) return;
    const { store, nodeName } = this.#context;
    const [kind, collection] = [KINDS[name], store.collection(name)];
    this.#start<ObjectOf<Name>, RecordOf<Name>>(kind.resource, {
      path: pathOf(kind),
      ...filter,
      slim: (object) => kind.slim(object, nodeName),
      replace: (items) => collection.replace(items),
      set: (key, item) => collection.set(key, item),
    });
  }

  #watchOwnNode(): void {
    const { store, nodeName, log } = this.#context;
    let missing = false;
    const set = (node: Node | undefined): void => {
      if (node !== undefined) store.setNode(node);
      else if (!missing && store.node) log.warn(`Node ${nodeName} is gone from the API server; keeping its last pool`);
      else if (!missing)
        log.error(`there is no Node "${nodeName}"; set --node-name to a name from "kubectl get nodes"`);
      missing = node === undefined;
    };
    this.#start<V1Node, Node>('node', {
      path: pathOf(KINDS.nodes),
      query: { fieldSelector: `metadata.name=${nodeName}` },
      slim: (node) => KINDS.nodes.slim(node, nodeName),
      replace: (nodes) => set([...nodes.values()].find(({ name }) => name === nodeName)),
      set: (key, node) => key.endsWith(`/${nodeName}`) && set(node),
    });
  }

  #watchPool(pool: string): void {
    const { store, poolLabel } = this.#context;
    let names = new Map<string, string>();
    this.#start<V1Node, string>('pool_nodes', {
      path: pathOf(KINDS.nodes),
      query: { labelSelector: `${poolLabel}=${pool}` },
      metadataOnly: true,
      slim: ({ metadata }) => (metadata?.labels?.[poolLabel] === pool ? metadata.name : undefined),
      replace: (all) => {
        names = new Map(all);
        store.setPoolNodes(pool, names.values());
      },
      set: (key, name) => {
        if (name === undefined) names.delete(key);
        else names.set(key, name);
        if (pool === this.#pool) store.setPoolNodes(pool, names.values());
      },
    });
  }

  #start<T extends { metadata?: V1ObjectMeta }, Slim>(resource: Resource, subject: Subject<T, Slim>): void {
    if (this.#stopped) return;
    const { store, log, monitor } = this.#context;
    const watch: Watch = { stop: new AbortController(), listed: false };
    this.#watches.set(resource, watch);
    const reflection: Reflection<T, Slim> = {
      ...subject,
      replace: (items) => {
        subject.replace(items);
        watch.listed = true;
        monitor.listed(resource);
        store.notify();
      },
      healthy: () => {
        if (watch.failure === undefined) return;
        watch.failure = undefined;
        for (const once of [this.#refusals, this.#outages]) once.set(undefined, resource);
        log.info({ resource }, 'the watch is back');
        monitor.healthy(resource);
        store.notify();
      },
      failed: (error) => {
        const refused = hasStatus(error, 401, 403);
        watch.failure = refused ? 'refused' : 'other';
        (refused ? this.#refusals : this.#outages).set(this.#explain(error, subject.path), resource);
        monitor.failed(resource);
        store.notify();
      },
    };
    void new Reflector(this.#client, reflection, this.#options.watchTimeout).run(watch.stop.signal);
  }

  #explain(error: unknown, path: string): string {
    if (hasStatus(error, 403)) {
      return `the API server forbids (403) reading ${path.split('/').at(-1)}; grant list and watch on them, as the RBAC in daemonset/poolport.yaml does`;
    }
    if (hasStatus(error, 401)) {
      return "the API server rejects the agent's credentials (401); check its ServiceAccount token or --kubeconfig";
    }
    return `cannot read from the API server at ${this.#client.server} (${messageOf(error)}); retrying`;
  }
}
