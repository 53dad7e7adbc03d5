import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { KubeObject } from './objects.ts';

/** Where the tour's objects live: a real API server, or a file. */
export interface Cluster {
  /** Tells an agent where to read them. */
  readonly agentFlags: readonly string[];
  /** Creates the objects, or replaces those of the same names. */
  apply(objects: readonly KubeObject[]): Promise<void>;
}

export function manifestFile(dir: string): Cluster {
  const path = join(dir, 'cluster.json');
  const items = new Map<string, KubeObject>();
  return {
    // There is no kube-proxy beside these agents.
    agentFlags: ['--manifests', path, '--serve', 'all'],
    async apply(objects) {
      for (const object of objects) items.set(`${object.kind}/${object.metadata.name}`, object);
      writeFileSync(`${path}.draft`, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: [...items.values()] }));
      renameSync(`${path}.draft`, path);
    },
  };
}
