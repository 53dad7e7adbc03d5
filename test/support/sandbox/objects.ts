/** Builders for the Kubernetes objects that the agent reads. No controller runs here, so status is written too. */
import type { V1Container, V1PodSpec, V1PodStatus, V1ServicePort, V1ServiceSpec } from '@kubernetes/client-node';
import { type KubeObject, POOL_LABEL, portPolicy, type Strings } from '../../../agent/demo/kubernetes/objects.ts';
import { type DualStack, FAMILIES } from '../../../agent/demo/network/addresses.ts';
import { ECHO_PORT } from '../../../agent/demo/network/echo.ts';

export { type KubeObject, POOL_LABEL, portPolicy, type Strings };

export interface MetadataOptions {
  readonly namespace?: string;
  readonly labels?: Strings;
  readonly annotations?: Strings;
}

/** What an object needs to know of a pod. A `SandboxPod` is one; so is a plain record, for pods that need not answer. */
export interface PodLike {
  readonly name: string;
  readonly addresses: Partial<DualStack>;
  readonly node: { readonly name: string; readonly addresses?: DualStack };
}

export interface ServiceOptions extends MetadataOptions {
  /** NodePort unless given. */
  readonly type?: 'ClusterIP' | 'NodePort' | 'LoadBalancer';
  /** Each defaults to TCP port 80, with the pods' echo port as its target. */
  readonly ports: readonly Partial<V1ServicePort>[];
  readonly loadBalancerIPs?: readonly string[];
  /** Any other field of the spec. */
  readonly spec?: V1ServiceSpec;
}

export interface Service extends KubeObject {
  readonly spec: V1ServiceSpec & { readonly ports: V1ServicePort[] };
}

/** One node port number on both TCP and UDP. */
export function tcpAndUdp(nodePort: number, port = 80): V1ServicePort[] {
  return ['TCP', 'UDP'].map((protocol) => ({ name: `${protocol.toLowerCase()}-${port}`, protocol, port, nodePort }));
}

/** A dual-stack Service. */
export function service(name: string, options: ServiceOptions): Service {
  const { type = 'NodePort', loadBalancerIPs } = options;
  const ports = options.ports.map((port) => ({ protocol: 'TCP', port: 80, targetPort: ECHO_PORT, ...port }));
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: metadata(name, options),
    spec: { type, ipFamilyPolicy: 'PreferDualStack', ipFamilies: [...FAMILIES], ports, ...options.spec },
    ...(loadBalancerIPs && { status: { loadBalancer: { ingress: loadBalancerIPs.map((ip) => ({ ip })) } } }),
  };
}

export interface Endpoint {
  readonly pod: PodLike;
  /** Ready and serving unless given. */
  readonly conditions?: { ready?: boolean; serving?: boolean; terminating?: boolean };
  /** Any other field of the endpoint, such as `zone` or `hints`. */
  readonly fields?: object;
}

export interface SliceOptions {
  /** The slices are named NAME-ipv4 and NAME-ipv6. The Service's name unless given. */
  readonly name?: string;
  /** The numbers behind the Service's named target ports. */
  readonly namedPorts?: Readonly<Record<string, number>>;
}

/** The Service's two slices, one for each family. */
export function endpointSlices(
  owner: Service,
  backends: readonly (PodLike | Endpoint)[],
  { name = owner.metadata.name, namedPorts = {} }: SliceOptions = {},
): KubeObject[] {
  const { namespace } = owner.metadata;
  const endpoints = backends.map((backend): Endpoint => ('pod' in backend ? backend : { pod: backend }));
  return FAMILIES.map((family) => ({
    apiVersion: 'discovery.k8s.io/v1',
    kind: 'EndpointSlice',
    metadata: metadata(`${name}-${family.toLowerCase()}`, {
      namespace,
      labels: { 'kubernetes.io/service-name': owner.metadata.name },
    }),
    addressType: family,
    ports: owner.spec.ports.map(({ name = '', protocol, targetPort }) => ({
      name,
      protocol,
      port: typeof targetPort === 'string' ? namedPorts[targetPort] : targetPort,
    })),
    endpoints: endpoints
      .filter(({ pod }) => pod.addresses[family])
      .map(({ pod, conditions, fields }) => ({
        addresses: [pod.addresses[family]],
        conditions: { ready: true, serving: true, terminating: false, ...conditions },
        nodeName: pod.node.name,
        targetRef: { kind: 'Pod', namespace, name: pod.name },
        ...fields,
      })),
  }));
}

export function nodeObject(
  name: string,
  labels: Strings = {},
  addresses?: DualStack,
  podCidrs?: DualStack,
): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'Node',
    metadata: { name, labels: { 'kubernetes.io/hostname': name, 'kubernetes.io/os': 'linux', ...labels } },
    ...(podCidrs && { spec: { podCIDR: podCidrs.IPv4, podCIDRs: ipsOf(podCidrs) } }),
    ...(addresses && { status: { addresses: ipsOf(addresses).map((address) => ({ type: 'InternalIP', address })) } }),
  };
}

export interface PodOptions extends MetadataOptions {
  /** The ports of the pod's one container. */
  readonly ports?: V1Container['ports'];
  readonly spec?: Partial<V1PodSpec>;
  readonly status?: V1PodStatus;
}

/** A running, ready Pod. */
export function podObject(pod: PodLike, options: PodOptions = {}): KubeObject {
  const ports = options.ports?.map((port) => ({ protocol: 'TCP', ...port }));
  const [podIPs, hostIPs] = [ipsOf(pod.addresses), ipsOf(pod.node.addresses ?? {})];
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: metadata(pod.name, options),
    spec: { nodeName: pod.node.name, containers: [{ name: 'main', image: 'echo', ports }], ...options.spec },
    status: {
      phase: 'Running',
      conditions: [{ type: 'Ready', status: 'True' }],
      podIP: podIPs[0],
      podIPs: podIPs.map((ip) => ({ ip })),
      hostIP: hostIPs[0],
      hostIPs: hostIPs.map((ip) => ({ ip })),
      ...options.status,
    },
  };
}

export function namespaceObject(name: string, labels: Strings = {}): KubeObject {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

function metadata(name: string, { namespace = 'default', labels, annotations }: MetadataOptions) {
  return { name, namespace, labels, annotations };
}

function ipsOf(addresses: Partial<DualStack>): string[] {
  return FAMILIES.flatMap((family) => addresses[family] ?? []);
}
