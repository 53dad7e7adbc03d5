import type { V1ObjectMeta, V1Pod, V1Service } from '@kubernetes/client-node';
import type { KindName, ObjectOf } from '../cluster/kinds.ts';
import { UNDATED } from '../cluster/manifests/schemas.ts';
import { nameOf, slimNode, slimPod, slimPolicy, slimService, slimSlice } from '../cluster/slim.ts';
import type { Diagnostic } from '../model/diagnostics.ts';
import {
  describeOwner,
  type EndpointSlice,
  keyOf,
  type Node,
  type ObjectRef,
  type Pod,
  type PortPolicy,
  type Service,
} from '../model/objects.ts';
import type { Gateway, NodePool, Workload } from './schemas.ts';

/** What slim records leave out, and a person would still like to hear about. */
export interface Listed {
  /** How the object is shown. Pods of one controller share a name. */
  readonly ref: ObjectRef;
  readonly annotations: readonly string[];
}

export interface ListedService extends Listed {
  readonly type: string;
  /** Missing for the types that have no node ports. */
  readonly service: Service | undefined;
  /** The key of the Gateway that it was made for, if it was. Some controllers leave no mark but the name. */
  readonly gateway: string;
}

export interface ListedPod extends Listed {
  readonly pod: Pod;
  /** Missing for a template, or a pod that is not scheduled. */
  readonly node: string | undefined;
}

/** A whole cluster, or what some files hold of one. An object replaces an earlier one of its name. */
export class Inventory {
  readonly services = new Map<string, ListedService>();
  readonly pods = new Map<string, ListedPod>();
  readonly nodes = new Map<string, Node>();
  readonly slices = new Map<string, EndpointSlice>();
  readonly policies = new Map<string, PortPolicy>();
  readonly gateways = new Map<string, Gateway>();
  /** The labels that each NodePool gives its nodes. */
  readonly nodePools = new Map<string, Readonly<Record<string, string>>>();
  readonly workloads = new Map<string, Listed>();
  /** What could not be read, and why. */
  readonly unread: Diagnostic[] = [];
  readonly #podRefs = new WeakMap<ObjectRef, ObjectRef>();

  readonly #adders: { [Name in KindName]: (object: ObjectOf<Name>) => void } = {
    services: (service) => this.#addService(service),
    nodes: (node) => this.nodes.set(nameOf(node.metadata).name, slimNode(node)),
    pods: (pod) => {
      const { generateName, name } = pod.metadata ?? {};
      const shown = { ...pod.metadata, name: generateName ? `${generateName}*` : name };
      this.#addPod(keyOf(nameOf(pod.metadata)), pod, listed('Pod', shown));
    },
    slices: (object) => {
      const slice = slimSlice(object, '');
      if (slice !== undefined) this.slices.set(keyOf(slice), slice);
    },
    policies: (policy) => this.policies.set(nameOf(policy.metadata).name, slimPolicy(policy)),
  };

  add<Name extends KindName>(name: Name, object: ObjectOf<Name>): void {
    this.#adders[name](object);
  }

  addWorkload({ kind, metadata, spec }: Workload): void {
    const workload = listed(kind, metadata);
    const key = describeOwner(workload.ref);
    const template = { ...metadata, annotations: spec?.template?.metadata?.annotations };
    this.workloads.set(key, workload);
    this.#addPod(key, { metadata: template, spec: spec?.template?.spec }, listed(kind, template));
  }

  addGateway(gateway: Gateway): void {
    this.gateways.set(keyOf(nameOf(gateway.metadata)), gateway);
  }

  addNodePool({ metadata, spec }: NodePool): void {
    this.nodePools.set(metadata.name, spec?.labels ?? {});
  }

  serviceRecords(): Service[] {
    return [...this.services.values()].flatMap(({ service }) => service ?? []);
  }

  /** The object that a person knows a record by. A Service that is not listed stands for a Gateway. */
  refOf(record: ObjectRef): ObjectRef {
    if (record.kind === 'Service' && !this.services.has(keyOf(record))) return { ...record, kind: 'Gateway' };
    return this.#podRefs.get(record) ?? record;
  }

  labelOf(record: ObjectRef): string {
    return describeOwner(this.refOf(record));
  }

  #addService(object: V1Service): void {
    const { namespace, name } = nameOf(object.metadata);
    const labels = object.metadata?.labels ?? {};
    this.services.set(keyOf({ namespace, name }), {
      ...listed('Service', object.metadata),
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

  #addPod(key: string, object: V1Pod, shown: Listed): void {
    const pod = slimPod(object);
    if (pod !== undefined && (shown.annotations.length > 0 || pod.ports.some(({ hostPort }) => hostPort))) {
      this.pods.set(key, { ...shown, pod, node: object.spec?.nodeName || undefined });
      this.#podRefs.set(pod, shown.ref);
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

export function listed(kind: string, metadata: V1ObjectMeta | undefined): Listed {
  return {
    ref: { kind, ...nameOf(metadata), uid: '' },
    annotations: Object.keys(metadata?.annotations ?? {}).filter((key) => OUR_DOMAINS.test(key)),
  };
}
