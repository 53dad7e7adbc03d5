/** Builders for the objects that only tests use. The demo's objects.ts has the others. */
import type { V1ServicePort } from '@kubernetes/client-node';
import type { KubeObject, Strings } from '../../../agent/demo/kubernetes/objects.ts';

/** One node port number on both TCP and UDP. */
export function tcpAndUdp(nodePort: number, port = 80): V1ServicePort[] {
  return ['TCP', 'UDP'].map((protocol) => ({ name: `${protocol.toLowerCase()}-${port}`, protocol, port, nodePort }));
}

export function namespaceObject(name: string, labels: Strings = {}): KubeObject {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}
