import type { Environment } from '../../../agent/demo/daemon.ts';
import { type Endpoint, endpointSlices, type KubeObject, type PodLike, type Service, type Strings } from './objects.ts';

/** How an agent finds its objects. */
export interface AgentAccess {
  readonly flags: readonly string[];
  readonly env: Environment;
}

/** Values to set; `null` removes the key. */
export type Edits = Readonly<Record<string, string | null>>;

/** Where the sandbox's objects live: a real API server, or a folder of manifests. Tests edit both the same way. */
export abstract class Cluster {
  readonly #applied = new Map<string, KubeObject>();

  /** Creates the objects, or replaces what was last applied under their names. */
  async apply(...objects: (KubeObject | readonly KubeObject[])[]): Promise<void> {
    await this.write(objects.flat());
    for (const object of objects.flat()) this.#applied.set(keyOf(object), object);
  }

  async delete(...objects: (KubeObject | readonly KubeObject[])[]): Promise<void> {
    await this.erase(objects.flat());
    for (const object of objects.flat()) this.#applied.delete(keyOf(object));
  }

  /** Applies a Service and the slices that put these pods behind it. */
  async expose(service: Service, backends: readonly (PodLike | Endpoint)[]): Promise<Service> {
    await this.apply(service, endpointSlices(service, backends));
    return service;
  }

  annotate(object: KubeObject, edits: Edits): Promise<void> {
    return this.#edit(object, 'annotations', edits);
  }

  label(object: KubeObject, edits: Edits): Promise<void> {
    return this.#edit(object, 'labels', edits);
  }

  /** Deletes every Service, EndpointSlice, Pod and PortPolicy that was applied. */
  clear(): Promise<void> {
    return this.delete(
      [...this.#applied.values()].filter(({ kind }) => /^(Service|EndpointSlice|Pod|PortPolicy)$/.test(kind)),
    );
  }

  /** Prepares for an agent on this node. Credentials, if there are any, go into `secretsDir`. */
  abstract admitAgent(nodeName: string, secretsDir: string): Promise<AgentAccess>;
  abstract close(): Promise<void>;
  protected abstract write(objects: readonly KubeObject[]): Promise<void>;
  protected abstract erase(objects: readonly KubeObject[]): Promise<void>;

  #edit(object: KubeObject, field: 'labels' | 'annotations', edits: Edits): Promise<void> {
    const current = this.#applied.get(keyOf(object)) ?? object;
    return this.apply({
      ...current,
      metadata: { ...current.metadata, [field]: edited(current.metadata[field], edits) },
    });
  }
}

export function keyOf({ kind, metadata }: KubeObject): string {
  return `${kind}/${metadata.namespace ?? ''}/${metadata.name}`;
}

function edited(strings: Strings | undefined, edits: Edits): Strings {
  const entries = Object.entries({ ...strings, ...edits });
  return Object.fromEntries(entries.flatMap(([key, value]) => (value === null ? [] : [[key, value]])));
}
