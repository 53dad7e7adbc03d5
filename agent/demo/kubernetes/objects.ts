/** The tour's Kubernetes objects. No controller or kubelet runs, so slices and status are written here too. */
import type { V1ObjectMeta, V1ServicePort } from '@kubernetes/client-node';
import { FAMILIES, podCidrs } from '../network/addresses.ts';
import { ECHO_PORT } from '../network/echo.ts';
import type { Namespace } from '../network/namespace.ts';
import type { NodeNamespace } from '../network/topology.ts';

export const POOL_LABEL = 'apps.openyurt.io/nodepool';

export type Strings = Readonly<Record<string, string>>;

export interface KubeObject {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: V1ObjectMeta & { readonly name: string };
  readonly [field: string]: unknown;
}

type Pod = Namespace & { readonly node: Namespace };

export function nodeObject({ name, addresses, index }: NodeNamespace, pool?: string): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels: pool ? { [POOL_LABEL]: pool } : {} },
    spec: { podCIDRs: Object.values(podCidrs(index)) },
    status: { addresses: Object.values(addresses).map((address) => ({ type: 'InternalIP', address })) },
  };
}

/** A dual-stack NodePort Service with one port, and the slices that put these pods behind it. */
export function serviceObjects(name: string, port: V1ServicePort, pods: Pod[], annotations: Strings): KubeObject[] {
  const ports = [{ ...port, targetPort: ECHO_PORT }];
  const spec = { type: 'NodePort', ipFamilyPolicy: 'PreferDualStack', ipFamilies: FAMILIES, ports };
  const labels = { 'kubernetes.io/service-name': name };
  const slices = FAMILIES.map((family) => ({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: { name: `${name}-${family.toLowerCase()}`, namespace: 'default', labels },
    addressType: family,
    ports: [{ name: port.name, protocol: port.protocol, port: ECHO_PORT }],
    endpoints: pods.map(({ addresses, node }) => ({ addresses: [addresses[family]], nodeName: node.name })),
  }));
  return [
    { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace: 'default', annotations }, spec },
    ...slices,
  ];
}

export function portPolicy(name: string, spec: object = {}): KubeObject {
  return { apiVersion: 'poolport.dev/v1alpha1', kind: 'PortPolicy', metadata: { name }, spec };
}

export function podObject(
  { name, addresses, node }: Pod,
  port: { hostPort?: number },
  annotations?: Strings,
): KubeObject {
  const containers = [{ name, image: 'echo', ports: [{ containerPort: ECHO_PORT, ...port }] }];
  const podIPs = Object.values(addresses).map((ip) => ({ ip }));
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name, namespace: 'default', annotations },
    spec: { nodeName: node.name, containers },
    status: { phase: 'Running', conditions: [{ type: 'Ready', status: 'True' }], podIP: addresses.IPv4, podIPs },
  };
}
