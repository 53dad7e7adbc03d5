import { type Cluster as BareCluster, keyOf } from '../../../agent/demo/kubernetes/cluster.ts';
import { ManifestFolder as BareFolder } from '../../../agent/demo/kubernetes/manifest-folder.ts';
import type { KubeObject } from '../../../agent/demo/kubernetes/objects.ts';

export type Objects = (KubeObject | readonly KubeObject[])[];

/** The demo only adds and edits objects. Tests also delete them. */
export interface Cluster extends BareCluster {
  delete(...objects: Objects): Promise<void>;
  /** Deletes every Service, EndpointSlice, Pod and PortPolicy that was applied. */
  clear(): Promise<void>;
}

export const isWorkload = ({ kind }: KubeObject) => ['Service', 'EndpointSlice', 'Pod', 'PortPolicy'].includes(kind);

export class ManifestFolder extends BareFolder implements Cluster {
  async delete(...objects: Objects): Promise<void> {
    for (const key of objects.flat().map(keyOf)) {
      this.objects.delete(key);
      this.applied.delete(key);
    }
    this.save();
  }

  clear(): Promise<void> {
    return this.delete([...this.applied.values()].filter(isWorkload));
  }
}
