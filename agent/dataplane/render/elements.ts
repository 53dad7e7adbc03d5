// Decisions as elements, apart from a Service's forwarding, which route.ts renders.

import { FAMILIES, familyOf, isLoopback, isWildcard } from '../../model/addresses.ts';
import { type Decision, lookupIn, type Outcome, type PodTarget } from '../../model/decisions.ts';
import type { NodeAddresses } from '../../model/enforced.ts';
import { contains, type Protocol, type Span } from '../../model/ports.ts';
import { type Element, element } from './element.ts';
import { hairpin } from './route.ts';
import {
  BY_FAMILY,
  CLOSED,
  CLOSED_SOMEWHERE,
  DECIDED,
  FORWARDED_NODE_PORTS,
  HEALTH_CHECKS,
  portFields,
  TAKEN,
} from './schema.ts';

export function closingElements(decision: Decision, guardRange: Span | 'off'): Element[] {
  const { state, kind, protocol, first } = decision;
  const port = portFields(protocol, first);
  const elements: Element[] = [];
  // Our own ports need no pass. Without one they stay guarded wherever we do not forward them.
  const servedByOthers = kind === 'nodePort' || kind === 'healthCheck' || kind === 'hostPort';
  const pass = kind === 'nodePort' && state === 'forwarded' ? FORWARDED_NODE_PORTS : DECIDED;
  if (servedByOthers && guardRange !== 'off' && contains(guardRange, first)) elements.push(element(pass, port));
  if (state === 'closed') elements.push(element(CLOSED, port), element(CLOSED_SOMEWHERE, port));
  if (state === 'closed' && kind === 'healthCheck') elements.push(element(HEALTH_CHECKS, port));
  return elements;
}

export function podPortElements(
  { protocol, first, hostIP }: Decision,
  { port }: PodTarget,
  addresses: readonly string[],
): Element[] {
  // Loopback cannot be routed to a pod without a sysctl, which is portmap's to set.
  if (hostIP !== undefined && isLoopback(hostIP)) return [];
  return FAMILIES.flatMap((family) => {
    const address = addresses.find((address) => familyOf(address) === family);
    if (address === undefined || (hostIP !== undefined && familyOf(hostIP) !== family)) return [];
    const { podPorts, boundPodPorts } = BY_FAMILY[family];
    const [key, backend] = [portFields(protocol, first), [address, port.containerPort]];
    const bound = hostIP !== undefined && !isWildcard(hostIP);
    return [
      bound ? element(boundPodPorts, [hostIP, ...key], backend) : element(podPorts, key, backend),
      hairpin(family, address),
    ];
  });
}

function closedAddressElement(address: string, protocol: Protocol, port: number): Element {
  return element(BY_FAMILY[familyOf(address)].closedAddresses, [address, ...portFields(protocol, port)]);
}

/** What belongs to no single owner. */
export function sharedElements(outcome: Outcome, addresses: NodeAddresses): Element[] {
  const elements: Element[] = [];
  const closed = outcome.shadowed.map(({ protocol, first }) => ({ protocol, port: first }));
  for (const port of outcome.shadowed) elements.push(...closingElements(port, 'off'));
  for (const { externalAddresses, ports } of outcome.closedServices) {
    if (externalAddresses.length === 0) continue;
    for (const { protocol, port } of ports) {
      closed.push({ protocol, port });
      elements.push(element(CLOSED_SOMEWHERE, portFields(protocol, port)));
      for (const address of externalAddresses) elements.push(closedAddressElement(address, protocol, port));
    }
  }

  const forwarded = outcome.decisions.filter((decision) => decision.state === 'forwarded');
  const holderOf = lookupIn(closed.length > 0 ? forwarded : []);
  for (const { protocol, port } of closed)
    if (holderOf(protocol, port)) elements.push(element(TAKEN, portFields(protocol, port)));

  const inSet = (name: 'nodeportAddresses' | 'localPods' | 'ipvsAddresses', list: readonly string[]): void => {
    for (const address of list) elements.push(element(BY_FAMILY[familyOf(address)][name], [address]));
  };
  // Only while a rule can use them, so that a pod's start is otherwise no change at all.
  const keepsClients = forwarded.some(({ target }) => target.kind === 'pod' || target.service.localTraffic);
  if (keepsClients || closed.length > 0) inSet('localPods', addresses.localPods);
  inSet('nodeportAddresses', addresses.nodeport);
  inSet('ipvsAddresses', addresses.ipvs);
  return elements;
}
