import { randomUUID } from 'node:crypto';
import { mkdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { type AgentAccess, Cluster, keyOf } from './cluster.ts';
import type { KubeObject } from './objects.ts';

/** A cluster with no API server: one file that agents read with `--manifests`. Node ports must be spelt out. */
export class ManifestFolder extends Cluster {
  readonly path: string;
  readonly #objects = new Map<string, KubeObject>();

  constructor(dir: string) {
    super();
    this.path = join(dir, 'manifests');
    mkdirSync(this.path);
    this.#save();
  }

  async admitAgent(): Promise<AgentAccess> {
    return { flags: ['--manifests', this.path], env: {} };
  }

  async close(): Promise<void> {}

  protected async write(objects: readonly KubeObject[]): Promise<void> {
    for (const object of objects) {
      // What an API server would assign, and keep for the object's life.
      const { uid = randomUUID(), creationTimestamp = new Date() } = this.#objects.get(keyOf(object))?.metadata ?? {};
      this.#objects.set(keyOf(object), { ...object, metadata: { uid, creationTimestamp, ...object.metadata } });
    }
    this.#save();
  }

  protected async erase(objects: readonly KubeObject[]): Promise<void> {
    for (const object of objects) this.#objects.delete(keyOf(object));
    this.#save();
  }

  #save(): void {
    const draft = `${this.path}.draft`;
    writeFileSync(draft, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [...this.#objects.values()] }));
    renameSync(draft, join(this.path, 'cluster.json'));
  }
}
