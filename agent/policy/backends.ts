// Chooses a Service's backends as kube-proxy would, within the Service's scope.
import { type Family, familyOf } from '../model/addresses.ts';
import type { Scope } from '../model/decisions.ts';
import { type Backend, type Backends, type ServiceBackends, targetKey } from '../model/enforced.ts';
import type { Endpoint, EndpointSlice, Node } from '../model/objects.ts';
import { cached } from '../util/collections.ts';
import type { AddressBook } from './address-book.ts';
import type { ServiceClaims } from './claims.ts';

const ZONE_LABEL = 'topology.kubernetes.io/zone';

/** What this node knows of its place in the cluster. */
export interface Topology {
  readonly node: Node;
  /** The other nodes of its pool. */
  readonly poolNodes: ReadonlySet<string>;
  readonly addresses: AddressBook;
}

interface Candidate {
  readonly backend: Backend;
  readonly endpoint: Endpoint;
}

/** Ports that the same slices serve get the same lists, so the cost is ports plus endpoints, not their product. */
export function resolveBackends(
  claims: ServiceClaims,
  slices: readonly EndpointSlice[],
  topology: Topology,
): ServiceBackends {
  const { service, ranges } = claims;
  const targets = new Map<string, Backends>();
  for (const family of service.families) {
    const own = slices.filter((slice) => slice.family === family);
    const numbersBySlice = own.map(
      ({ ports }) => new Map(ports.map((port) => [targetKey({ port }, family), port.port])),
    );
    const shared = new Map<string, Omit<Backends, 'port'>>();
    for (const port of ranges.length > 0 ? [...service.ports, undefined] : service.ports) {
      const key = targetKey({ port }, family);
      const numbers = numbersBySlice.map((numbers) => (port ? numbers.get(key) : 0));
      const usual = numbers.find((number) => number !== undefined) ?? 0;
      const uniform = numbers.every((number) => number === undefined || number === usual);
      const lists = cached(shared, numbers.map((number) => (uniform && number === usual ? '=' : number)).join(), () =>
        choose(
          own.flatMap((slice, index) =>
            numbers[index] === undefined
              ? []
              : candidatesIn(slice, uniform ? undefined : numbers[index], claims.scope, topology),
          ),
          service.localTraffic,
          topology.node,
        ),
      );
      targets.set(key, { port: usual, ...lists });
    }
  }
  return { slices, targets };
}

function choose(all: readonly Candidate[], localTraffic: boolean, node: Node): Omit<Backends, 'port'> {
  const anywhere = usable(all, (ready) => followHints(ready, node));
  if (!localTraffic) return { outside: anywhere, otherwise: 'refuse' };
  const here = all.filter(({ endpoint }) => endpoint.node === node.name);
  return {
    outside: usable(here, (ready) => ready),
    inside: anywhere,
    otherwise: anywhere.length > 0 ? 'drop' : 'refuse',
  };
}

function candidatesIn(
  { family, endpoints }: EndpointSlice,
  port: number | undefined,
  scope: Scope,
  topology: Topology,
): Candidate[] {
  return endpoints.flatMap((endpoint) => {
    const address = inScope(endpoint, scope, topology) ? confirmedAddress(endpoint, family, topology) : undefined;
    return address === undefined ? [] : { backend: port === undefined ? { address } : { address, port }, endpoint };
  });
}

function inScope({ node }: Endpoint, scope: Scope, topology: Topology): boolean {
  if (scope === 'cluster' || node === topology.node.name) return true;
  return scope === 'pool' && node !== undefined && topology.poolNodes.has(node);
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
  const chosen = ready.length > 0 ? narrow(ready) : all;
  return [...new Map(chosen.map(({ backend }) => [`${backend.address} ${backend.port}`, backend])).values()];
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
