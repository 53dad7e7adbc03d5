// Pods' hostPorts, k3s's ServiceLB pods among them.
import { isLoopback } from '../model/addresses.ts';
import type { Closed, Forwarded, Open } from '../model/decisions.ts';
import { keyOf, type Pod, type PodPort } from '../model/objects.ts';
import { contains, onePort } from '../model/ports.ts';
import type { NodeContext } from './node-context.ts';
import { Access, close } from './port-policy/access.ts';
import { accessOf, type ServiceOnNode } from './service-on-node.ts';

export interface HostPort {
  readonly decision: Forwarded | Open | Closed;
  /** A ServiceLB pod's own Service asks for this port too, and may take the pod's place. */
  readonly request?: Forwarded;
}

/** `serviceOf` finds a Service by its key. */
export function hostPortsOf(
  pod: Pod,
  serviceOf: (key: string) => ServiceOnNode | undefined,
  context: NodeContext,
): HostPort[] {
  const ports = pod.hostNetwork ? [] : pod.ports.filter(({ hostPort }) => hostPort !== undefined);
  if (ports.length === 0) return [];
  const balanced = pod.serviceLbFor === undefined ? undefined : serviceOf(pod.serviceLbFor);
  const own = new Access(context.policy, pod);
  // Anyone can give a pod the ServiceLB labels, so only a pod where k3s puts them shares its Service's rights.
  const trusted =
    balanced && ['kube-system', balanced.service.namespace].includes(pod.namespace) ? balanced : undefined;
  const shared = trusted && accessOf(trusted.claims, context);

  return ports.map((port) => {
    const claim = claimOn(pod, port);
    if (balanced && !balanced.open) {
      return {
        decision: close(
          { ...claim, hostIP: undefined },
          `it follows Service ${keyOf(balanced.service)}: ${balanced.reason}`,
        ),
      };
    }
    const served = trusted?.service.ports.find(
      ({ protocol, port }) => protocol === claim.protocol && port === claim.first,
    );
    if (!shared || !served) return { decision: own.port(claim) };
    const request = trusted.asked.find(
      (asked): asked is Forwarded =>
        asked.state === 'forwarded' &&
        asked.kind === 'requested' &&
        asked.protocol === claim.protocol &&
        contains(asked, claim.first),
    );
    return { decision: shared.port({ ...claim, name: served.name || undefined }), request };
  });
}

/** Still a claim, so that portmap's rule passes the guard and no request covers it. */
export function leftToCni(decision: Forwarded | Open, why: string): Open {
  const { protocol, first, last, kind, owner, name, hostIP, containerPort, grants } = decision;
  return {
    protocol,
    first,
    last,
    kind,
    owner,
    name,
    hostIP,
    containerPort,
    grants,
    state: 'open',
    reason: `left to the CNI, since ${why}`,
  };
}

function claimOn(pod: Pod, port: PodPort): Forwarded | Open {
  const { protocol, hostPort = 0, hostIP, containerPort, name } = port;
  const claim: Forwarded = {
    ...onePort(protocol, hostPort),
    kind: 'hostPort',
    owner: pod,
    name: name || undefined,
    hostIP,
    containerPort,
    state: 'forwarded',
    reason: `hostPort of container port ${containerPort}`,
    target: { kind: 'pod', pod, port },
  };
  // Routing loopback to a pod takes a sysctl, which is portmap's to set.
  return hostIP !== undefined && isLoopback(hostIP)
    ? leftToCni(claim, 'only portmap can serve a loopback address')
    : claim;
}
