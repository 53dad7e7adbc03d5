import type { V1Pod } from '@kubernetes/client-node';
import { slimPod } from '../../cluster/slim.ts';
import { contains, type Span } from '../../model/ports.ts';
import type { PublishedPort } from '../../policy/annotations/publish.ts';
import { podClaims } from '../../policy/claims.ts';

/** One item of `published -o json`. */
export interface PublishedEndpoint extends PublishedPort {
  readonly namespace: string;
  readonly pod: string;
  readonly node: string;
}

export interface Filter {
  /** A container port's name or number. */
  readonly port?: string;
  readonly publishRange: Span;
}

/**
 * A pod's author can write the annotation too, so only a port number is taken from it, and only one that an agent
 * could have handed out. The address is kubelet's, and the rest comes from the spec, which the API server checked.
 */
export function endpointsOf(object: V1Pod, { port: wanted, publishRange }: Filter): PublishedEndpoint[] {
  const pod = slimPod(object);
  if (pod === undefined || !isReady(object)) return [];
  const { namespace, hostIP } = pod;
  if (hostIP === undefined) return [];
  const node = object.spec?.nodeName ?? '';
  const { publish, published } = podClaims(pod);
  const asked = pod.ports.filter(
    (port) => wanted === undefined || [port.name, `${port.containerPort}`].includes(wanted),
  );
  return publish.flatMap(({ protocol, containerPort }) => {
    // Containers may declare one port under several names. It is published once.
    const name = asked.find((port) => port.protocol === protocol && port.containerPort === containerPort)?.name;
    if (name === undefined) return [];
    const given = published.find((port) => port.protocol === protocol && port.containerPort === containerPort);
    if (given?.hostIP !== hostIP || !contains(publishRange, given.hostPort)) return [];
    return [{ namespace, pod: pod.name, node, name, protocol, containerPort, hostIP, hostPort: given.hostPort }];
  });
}

/** A terminating pod keeps its port, so that it can finish, but should get no new clients. */
function isReady({ metadata, status }: V1Pod): boolean {
  const ready = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
  return ready && !metadata?.deletionTimestamp;
}
