// Chooses a Service's backends as kube-proxy would, within the Service's scope.

import { type Family, familyOf } from '../model/addresses.ts';
import type { ServiceTarget } from '../model/decisions.ts';
import type { Endpoint, EndpointSlice, Node } from '../model/objects.ts';
import type { AddressBook } from './address-book.ts';

const ZONE_LABEL = 'topology.kubernetes.io/zone';

export interface Backend {
  readonly address: string;
  /** 0 for a range, which keeps the port number. */
  readonly port: number;
}

export interface Backends {
  readonly outside: readonly Backend[];
  /** With `externalTrafficPolicy: Local`, the node and its pods may still use backends elsewhere. */
  readonly inside?: readonly Backend[];
  /** What a client meets when `outside` is empty. */
  readonly otherwise: 'refuse' | 'drop';
}

/** What this node knows of its place in the cluster. */
export interface Topology {
  readonly node: Node;
  /** The other nodes of its pool. */
  readonly poolNodes: ReadonlySet<string>;
  readonly addresses: AddressBook;
}

interface Candidate extends Backend {
  readonly endpoint: Endpoint;
}

export function backends(
  target: ServiceTarget,
  family: Family,
  slices: Iterable<EndpointSlice>,
  around: Topology,
): Backends {
  const all = candidates(target, family, slices, around);
  const anywhere = usable(all, (ready) => followHints(ready, around.node));
  if (!target.service.localTraffic) return { outside: anywhere, otherwise: 'refuse' };
  const here = all.filter(({ endpoint }) => endpoint.node === around.node.name);
  return {
    outside: usable(here, (ready) => ready),
    inside: anywhere,
    otherwise: anywhere.length > 0 ? 'drop' : 'refuse',
  };
}

function candidates(
  target: ServiceTarget,
  family: Family,
  slices: Iterable<EndpointSlice>,
  around: Topology,
): Candidate[] {
  const found: Candidate[] = [];
  const wanted = target.port;
  for (const slice of slices) {
    if (slice.family !== family) continue;
    const port = wanted
      ? slice.ports.find(({ name, protocol }) => name === wanted.name && protocol === wanted.protocol)?.port
      : 0;
    if (port === undefined) continue;
    for (const endpoint of slice.endpoints) {
      const address = inScope(endpoint, target, around) ? confirmedAddress(endpoint, family, around) : undefined;
      if (address !== undefined) found.push({ address, port, endpoint });
    }
  }
  return found;
}

function inScope({ node }: Endpoint, { scope }: ServiceTarget, around: Topology): boolean {
  if (scope === 'cluster' || node === around.node.name) return true;
  return scope === 'pool' && node !== undefined && around.poolNodes.has(node);
}

function confirmedAddress(
  { address, pod }: Endpoint,
  family: Family,
  { node, addresses }: Topology,
): string | undefined {
  if (node.addresses.includes(address)) return address;
  if (pod === undefined) return addresses.stale ? undefined : address;
  return addresses.ofLocalPod(pod, [address]).find((confirmed) => familyOf(confirmed) === family);
}

/** The ready ones, else the draining ones; each once, though slices may repeat it. */
function usable(all: readonly Candidate[], narrow: (ready: readonly Candidate[]) => readonly Candidate[]): Backend[] {
  const ready = all.filter(({ endpoint }) => endpoint.condition === 'ready');
  const unique = new Map<string, Backend>();
  for (const { address, port } of ready.length > 0 ? narrow(ready) : all)
    unique.set(`${address} ${port}`, { address, port });
  return [...unique.values()];
}

/** `trafficDistribution` reaches proxies as hints, which count only when all endpoints have them and one is for us. */
function followHints(ready: readonly Candidate[], node: Node): readonly Candidate[] {
  const hinted = (kind: 'forNodes' | 'forZones', us: string | undefined): Candidate[] | undefined => {
    if (us === undefined || !ready.every(({ endpoint }) => endpoint[kind]?.length)) return undefined;
    const ours = ready.filter(({ endpoint }) => endpoint[kind]?.includes(us));
    return ours.length > 0 ? ours : undefined;
  };
  return hinted('forNodes', node.name) ?? hinted('forZones', node.labels[ZONE_LABEL]) ?? ready;
}
