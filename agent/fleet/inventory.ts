import type { V1EndpointSlice, V1Node, V1ObjectMeta, V1Pod, V1Service } from '@kubernetes/client-node';
import { UNDATED } from '../cluster/manifests/schemas.ts';
import { nameOf, slimNode, slimPod, slimService, slimSlice } from '../cluster/slim.ts';
import { type EndpointSlice, keyOf, type Node, type Service } from '../model/objects.ts';
import { type PodClaims, podClaims } from '../policy/claims.ts';
import type { Gateway, NodePool, Workload } from './schemas.ts';

/** What slim records leave out, and a person would still like to hear about. */
export interface Described {
  /** Such as `Service default/web`. Pods of one controller share a label. */
  readonly label: string;
  readonly annotations: readonly string[];
}

export interface ListedService extends Described {
  readonly type: string;
  /** Missing for the types that have no node ports. */
  readonly service: Service | undefined;
  /** The key of the Gateway that it was made for, if it was. Some controllers leave no mark but the name. */
  readonly gateway: string;
}

export interface ListedPod extends Described {
  readonly claims: PodClaims;
  /** Missing for a template, or a pod that is not scheduled. */
  readonly node: string | undefined;
}

/** A whole cluster, or what some files hold of one. An object replaces an earlier one of its name. */
export class Inventory {
  readonly services = new Map<string, ListedService>();
  readonly pods = new Map<string, ListedPod>();
  readonly nodes = new Map<string, Node>();
  readonly slices = new Map<string, EndpointSlice>();
  readonly gateways = new Map<string, Gateway>();
  /** The labels that each NodePool gives its nodes. */
  readonly nodePools = new Map<string, Readonly<Record<string, string>>>();
  readonly workloads = new Map<string, Described>();
  /** What could not be read, and why. */
  readonly gaps: string[] = [];

  addService(object: V1Service): void {
    const { namespace, name } = nameOf(object.metadata);
    const labels = object.metadata?.labels ?? {};
    this.services.set(keyOf({ namespace, name }), {
      ...describe('Service', object.metadata),
      type: object.spec?.type || 'ClusterIP',
      service: asApplied(slimService(object), this.services.get(keyOf({ namespace, name }))?.service),
      gateway: keyOf({
        namespace: labels['gateway.envoyproxy.io/owning-gateway-namespace'] ?? namespace,
        name:
          labels['gateway.envoyproxy.io/owning-gateway-name'] ??
          labels['gateway.networking.k8s.io/gateway-name'] ??
          name,
      }),
    });
  }

  addPod(object: V1Pod): void {
    const { metadata } = object;
    const name = metadata?.generateName ? `${metadata.generateName}*` : metadata?.name;
    this.#addPod(keyOf(nameOf(metadata)), object, describe('Pod', { ...metadata, name }));
  }

  addWorkload({ kind, metadata, spec }: Workload): void {
    const workload = describe(kind, metadata);
    const template = { ...metadata, annotations: spec?.template?.metadata?.annotations };
    this.workloads.set(workload.label, workload);
    this.#addPod(workload.label, { metadata: template, spec: spec?.template?.spec }, describe(kind, template));
  }

  addNode(object: V1Node): void {
    const node = slimNode(object);
    this.nodes.set(node.name, node);
  }

  addSlice(object: V1EndpointSlice): void {
    const slice = slimSlice(object, '');
    if (slice !== undefined) this.slices.set(keyOf(slice), slice);
  }

  addGateway(gateway: Gateway): void {
    this.gateways.set(keyOf(nameOf(gateway.metadata)), gateway);
  }

  addNodePool({ metadata, spec }: NodePool): void {
    this.nodePools.set(metadata.name, spec?.labels ?? {});
  }

  #addPod(key: string, object: V1Pod, described: Described): void {
    const pod = slimPod(object);
    if (pod !== undefined && (described.annotations.length > 0 || pod.ports.some(({ hostPort }) => hostPort))) {
      this.pods.set(key, { ...described, claims: podClaims(pod), node: object.spec?.nodeName || undefined });
    } else this.pods.delete(key);
  }
}

/** Applying a Service over an earlier one keeps its age and the NodePorts that it was given. */
function asApplied(service: Service | undefined, earlier: Service | undefined): Service | undefined {
  if (service === undefined || earlier === undefined) return service;
  const ports = service.ports.map((port) => ({
    ...port,
    nodePort: port.nodePort ?? earlier.ports.find(({ name }) => name === port.name)?.nodePort,
  }));
  return { ...service, ports, created: service.created === UNDATED ? earlier.created : service.created };
}

const OUR_DOMAINS = /poolport|openyurt|l7mp/i;

export function describe(kind: string, metadata: V1ObjectMeta | undefined): Described {
  return {
    label: `${kind} ${keyOf(nameOf(metadata))}`,
    annotations: Object.keys(metadata?.annotations ?? {}).filter((key) => OUR_DOMAINS.test(key)),
  };
}
