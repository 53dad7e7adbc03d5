import type { V1EndpointSlice, V1Node, V1ObjectMeta } from '@kubernetes/client-node';
import type { Node } from '../../model/objects.ts';
import type { Needs, Resource } from '../../model/resources.ts';
import { messageOf } from '../../util/errors.ts';
import { slimNode, slimPod, slimService, slimSlice } from '../slim.ts';
import type { Source, SourceContext } from '../source.ts';
import type { Collection } from '../store.ts';
import { type ApiClient, hasStatus } from './client.ts';
import { type Reflection, Reflector } from './reflector.ts';

export interface ApiSourceOptions {
  readonly watchPods: boolean;
  readonly watchTimeout: number;
}

interface Watch {
  readonly stop: AbortController;
  listed: boolean;
  /** The line logged for the failure in progress, so that it is logged once. */
  trouble?: string;
}

type Subject<T, Slim> = Omit<Reflection<T, Slim>, 'healthy' | 'failed'>;

/** Feeds the store from the API server, one watch per resource. */
export class ApiSource implements Source {
  readonly #client: ApiClient;
  readonly #context: SourceContext;
  readonly #options: ApiSourceOptions;
  readonly #watches = new Map<Resource, Watch>();
  readonly #refusedFor = new Set<Resource>();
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
    return [...this.#watches.values()].some(({ trouble }) => trouble !== undefined);
  }

  get refused(): boolean {
    // Without these two no new port can be decided.
    return this.#refusedFor.has('services') || this.#refusedFor.has('node');
  }

  hasRead(resource: Resource): boolean {
    return this.#watches.get(resource)?.listed ?? false;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { store, nodeName } = this.#context;
    this.#watchOwnNode();
    this.#start('services', {
      path: '/api/v1/services',
      // One watch for both types, so that a change from one to the other never looks like a deletion.
      optionalFieldSelector: 'spec.type!=ClusterIP,spec.type!=ExternalName',
      slim: slimService,
      ...into(store.services),
    });
    if (this.#options.watchPods) {
      const query = { fieldSelector: `spec.nodeName=${nodeName}` };
      this.#start('pods', { path: '/api/v1/pods', query, slim: slimPod, ...into(store.pods) });
    }
    if (!signal.aborted) await new Promise((resolve) => signal.addEventListener('abort', resolve));
    this.#stopped = true;
    for (const { stop } of this.#watches.values()) stop.abort();
  }

  need({ slicesOf, pool }: Needs): void {
    const { store, nodeName, monitor } = this.#context;
    if (slicesOf.length > 0 && !this.#watches.has('endpointslices')) {
      this.#start('endpointslices', {
        path: '/apis/discovery.k8s.io/v1/endpointslices',
        query: { labelSelector: '!service.kubernetes.io/headless' },
        slim: (slice: V1EndpointSlice) => slimSlice(slice, nodeName),
        ...into(store.slices),
      });
    }
    if (pool === undefined || pool === this.#pool) return;
    this.#pool = pool;
    this.#watches.get('pool_nodes')?.stop.abort();
    monitor.healthy('pool_nodes');
    this.#watchPool(pool);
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
      path: '/api/v1/nodes',
      query: { fieldSelector: `metadata.name=${nodeName}` },
      slim: slimNode,
      replace: (nodes) => set([...nodes.values()].find(({ name }) => name === nodeName)),
      set: (key, node) => key.endsWith(`/${nodeName}`) && set(node),
    });
  }

  #watchPool(pool: string): void {
    const { store, poolLabel } = this.#context;
    let names = new Map<string, string>();
    this.#start<V1Node, string>('pool_nodes', {
      path: '/api/v1/nodes',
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
        if (watch.trouble === undefined) return;
        watch.trouble = undefined;
        this.#refusedFor.delete(resource);
        log.info({ resource }, 'the watch is back');
        monitor.healthy(resource);
        store.notify();
      },
      failed: (error) => {
        const refused = hasStatus(error, 401, 403);
        const trouble = this.#explain(error, subject.path);
        const known = [...this.#watches.values()].some((other) => other.trouble === trouble);
        if (!known) log[refused ? 'error' : 'warn']({ resource }, trouble);
        watch.trouble = trouble;
        if (refused) this.#refusedFor.add(resource);
        else this.#refusedFor.delete(resource);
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

function into<Slim>(collection: Collection<Slim>): Pick<Subject<unknown, Slim>, 'replace' | 'set'> {
  return { replace: (items) => collection.replace(items), set: (key, item) => collection.set(key, item) };
}
