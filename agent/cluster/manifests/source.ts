import { type EndpointSlice, keyOf, type Node, type Pod, poolOf, type Service } from '../../model/objects.ts';
import type { Needs } from '../../model/resources.ts';
import { messageOf } from '../../util/errors.ts';
import { nameOf, slimNode, slimPod, slimService, slimSlice } from '../slim.ts';
import type { Source, SourceContext } from '../source.ts';
import { Malformed, ManifestError } from './errors.ts';
import { readBytes } from './files.ts';
import { handle, readManifest } from './reader.ts';
import { NodeSchema, PodSchema, ServiceSchema, SliceSchema } from './schemas.ts';
import { ManifestWatcher, versionOf } from './watcher.ts';

/** By key. An object of no interest is `undefined`, so that it still replaces an earlier file's. */
interface Contents {
  readonly services: Map<string, Service | undefined>;
  readonly slices: Map<string, EndpointSlice | undefined>;
  readonly pods: Map<string, Pod | undefined>;
  readonly nodes: Map<string, Node>;
}

interface FileState {
  /** Missing when the file has to be read again even if it stays as it is. */
  readonly version: string | undefined;
  /** From the last version that could be read. */
  readonly contents: Contents | undefined;
  readonly trouble?: string;
}

/** Feeds the store from a file or folder, for a node with no API server. */
export class ManifestSource implements Source {
  readonly refused = false;
  readonly #path: string;
  readonly #context: SourceContext;
  #files = new Map<string, FileState>();
  #nodes: readonly Node[] = [];
  #pool: string | undefined;
  #complete = false;
  #troubles: readonly string[] = [];
  #nodeIsMissing = false;

  constructor(path: string, context: SourceContext) {
    this.#path = path;
    this.#context = context;
  }

  get complete(): boolean {
    return this.#complete;
  }

  get failing(): boolean {
    return this.#troubles.length > 0;
  }

  hasRead(): boolean {
    return this.#complete;
  }

  need({ pool }: Needs): void {
    this.#pool = pool;
    if (this.#complete) this.#storePoolNodes();
  }

  async run(signal: AbortSignal): Promise<void> {
    const watcher = new ManifestWatcher(this.#path);
    while (!signal.aborted) {
      try {
        await this.#refresh(watcher, signal);
      } catch (error) {
        this.#report([messageOf(error)]);
      }
      await watcher.mayHaveChanged(signal);
    }
    watcher.close();
  }

  async #refresh(watcher: ManifestWatcher, signal: AbortSignal): Promise<void> {
    const listing = await watcher.settled(signal);
    const files = new Map<string, FileState>();
    let changed = listing.files.size !== this.#files.size;
    for (const [file, stats] of listing.files) {
      const known = this.#files.get(file);
      const version = versionOf(stats);
      changed ||= known?.version !== version;
      files.set(file, known?.version === version ? known : await this.#read(file, version, known));
    }
    if (signal.aborted || (changed && !(await watcher.stillCurrent(listing)))) return;
    this.#files = files;

    const troubles = [...files.values()].flatMap(({ trouble }) => trouble ?? []);
    // At the start a broken file has no last good state, and the others alone would be a partial view.
    if (this.#complete ? changed : troubles.length === 0) this.#store();
    this.#report(troubles);
  }

  async #read(file: string, version: string, known: FileState | undefined): Promise<FileState> {
    try {
      return { version, contents: parse(file, await readBytes(file), this.#context.nodeName) };
    } catch (error) {
      const retry = error instanceof ManifestError && error.transient;
      return { version: retry ? undefined : version, contents: known?.contents, trouble: messageOf(error) };
    }
  }

  #store(): void {
    const { store, monitor } = this.#context;
    const all = [...this.#files.values()].flatMap(({ contents }) => contents ?? []);
    this.#nodes = [...merge(all.map(({ nodes }) => nodes)).values()];
    this.#storeOwnNode();
    this.#storePoolNodes();
    store.services.replace(merge(all.map(({ services }) => services)));
    store.slices.replace(merge(all.map(({ slices }) => slices)));
    store.pods.replace(merge(all.map(({ pods }) => pods)));
    this.#complete = true;
    monitor.listed('manifests');
    store.notify();
  }

  #storeOwnNode(): void {
    const { store, nodeName: name, poolLabel, log } = this.#context;
    const node = this.#nodes.find((node) => node.name === name);
    const alreadySaid = this.#nodeIsMissing;
    this.#nodeIsMissing = node === undefined;
    if (node !== undefined) store.setNode(node);
    else if (store.node && poolOf(store.node, poolLabel) !== undefined) {
      if (!alreadySaid) log.warn(`Node ${name} is gone from ${this.#path}; keeping its last pool`);
    } else if (this.#nodes.length === 0) {
      if (!alreadySaid)
        log.warn(`${this.#path} has no Node, so this node is in no pool; add one labelled ${poolLabel}`);
      store.setNode({ name, uid: '', labels: {}, addresses: [], podCidrs: [] });
    } else if (!alreadySaid) {
      log.error(`there is no Node "${name}" in ${this.#path}; add it, or set --node-name to one that is there`);
    }
  }

  #storePoolNodes(): void {
    const { store, poolLabel } = this.#context;
    if (this.#pool === undefined) return;
    const names = this.#nodes.filter((node) => poolOf(node, poolLabel) === this.#pool).map(({ name }) => name);
    store.setPoolNodes(this.#pool, names);
  }

  /** Logs each trouble once. */
  #report(troubles: readonly string[]): void {
    const { store, log, monitor } = this.#context;
    const fresh = troubles.filter((trouble) => !this.#troubles.includes(trouble));
    const recovered = this.failing && troubles.length === 0;
    this.#troubles = troubles;
    const consequence = this.#complete ? 'its last good state stays' : 'no manifest is used until then';
    for (const trouble of fresh) {
      log.error({ resource: 'manifests' }, `${trouble} (${consequence})`);
      monitor.failed('manifests');
    }
    if (recovered) {
      log.info({ resource: 'manifests' }, 'every manifest can be read again');
      monitor.healthy('manifests');
    }
    if (fresh.length > 0 || recovered) store.notify();
  }
}

function parse(file: string, bytes: Uint8Array, nodeName: string): Contents {
  const contents: Contents = { services: new Map(), slices: new Map(), pods: new Map(), nodes: new Map() };
  const { services, slices, pods, nodes } = contents;
  const filled = readManifest(file, bytes, [
    handle('Service', ServiceSchema, (service) => services.set(keyOf(nameOf(service.metadata)), slimService(service))),
    handle('Node', NodeSchema, (node) => nodes.set(node.metadata.name, slimNode(node))),
    handle('discovery.k8s.io/EndpointSlice', SliceSchema, (slice) =>
      slices.set(keyOf(nameOf(slice.metadata)), slimSlice(slice, nodeName)),
    ),
    handle('Pod', PodSchema, (pod) => {
      // A pod with an address runs somewhere. If its author names no node, there is only this one.
      const addressed = pod.status?.podIP || pod.status?.podIPs.length;
      const ours = pod.spec.nodeName ? pod.spec.nodeName === nodeName : addressed;
      pods.set(keyOf(nameOf(pod.metadata)), ours ? slimPod(pod) : undefined);
    }),
  ]);
  if (filled) return contents;
  // A failed `kubectl get > file` and a power cut both leave an empty file. Neither means "no Services".
  throw new ManifestError(file, new Malformed('the file is empty', 'fill it, delete it, or leave a comment in it'));
}

/** A later file's object replaces an earlier one's. */
function merge<T>(files: readonly ReadonlyMap<string, T | undefined>[]): Map<string, T> {
  const merged = new Map<string, T>();
  for (const [key, item] of files.flatMap((objects) => [...objects])) {
    if (item === undefined) merged.delete(key);
    else merged.set(key, item);
  }
  return merged;
}
