// Overlapping grants as disjoint elements, since nft refuses overlapping intervals.
//
// One element covers a client network on a whole run of neighbouring targets. The rules look a grant up only for a
// target that is limited, so a run may span the ports or addresses in between. An entry that applies to every port
// thus costs one element per protocol, however many ports there are.

import {
  type AddressSpan,
  EVERY_ADDRESS,
  FAMILIES,
  type Family,
  familyOf,
  isWildcard,
  outermost,
  spanOfNetwork,
} from '../../model/addresses.ts';
import { type Decision, type Grant, limitOf, type Pass } from '../../model/decisions.ts';
import { cached, groupBy } from '../../util/collections.ts';
import { commonGrants } from './common-grants.ts';
import { addressesField, type Element, element, type Field } from './element.ts';
import { BY_FAMILY, type GrantSets, portFields } from './schema.ts';

/** Clients that one element can describe. */
export interface Clients {
  /** Missing for any link. */
  readonly link: string | undefined;
  readonly sources: Field;
}

/** By a name that is the same for the same clients in any list of grants. */
type ClientList = ReadonlyMap<string, Clients>;

/** Ports or addresses, as numbers. */
interface GrantedSpan {
  readonly first: bigint;
  readonly last: bigint;
  readonly clients: ClientList;
}

/** The address that a decision is bound to, if it is just one. */
export function boundAddress({ hostIP }: Decision): string | undefined {
  return hostIP === undefined || isWildcard(hostIP) ? undefined : hostIP;
}

export function familiesOf({ hostIP }: Decision): readonly Family[] {
  return hostIP === undefined ? FAMILIES : [familyOf(hostIP)];
}

/** For decisions that have a limit. */
export function limitElements(limited: readonly Decision[]): Element[] {
  return FAMILIES.flatMap((family) => {
    const sets = BY_FAMILY[family];
    const ofFamily = limited.filter((decision) => familiesOf(decision).includes(family));
    const clients = (decision: Decision): ClientList => clientsOf(limitOf(decision) ?? [])[family];
    const portTarget = (decision: Decision): GrantedSpan => ({
      first: BigInt(decision.first),
      last: BigInt(decision.last),
      clients: clients(decision),
    });
    const byPort = (decisions: readonly Decision[], grants: GrantSets, prefix: readonly Field[]): Element[] =>
      [...groupBy(decisions, ({ protocol }) => protocol)].flatMap(([protocol, list]) =>
        runs(list.map(portTarget), grants, (first, last) => [
          ...prefix,
          ...portFields({ protocol, first: Number(first), last: Number(last) }),
        ]),
      );

    const ports = ofFamily.filter((decision) => boundAddress(decision) === undefined);
    const bound = boundPorts(ofFamily);
    // Either many Services share a few addresses, as with k3s, or each has its own and they share a few ports.
    const addresses = groupBy(bound, ({ address }) => address);
    const numbers = groupBy(bound, ({ protocol, first }) => `${protocol} ${first}`);
    const ofAddresses =
      addresses.size <= numbers.size
        ? [...addresses].flatMap(([address, list]) => byPort(list, sets.addressGrants, [address]))
        : [...numbers.values()].flatMap((list) =>
            runs(
              list.map((decision) => ({ ...spanOfNetwork(decision.address), clients: clients(decision) })),
              sets.addressGrants,
              (first, last) => [addressesField({ family, first, last }), ...portFields(list[0])],
            ),
          );
    return [
      ...bound.map((decision) => element(sets.limitedAddresses, [decision.address, ...portFields(decision)])),
      ...byPort(ports, sets.portGrants, []),
      ...ofAddresses,
    ];
  });
}

/** A hostPort and an external IP can share an address and port. Either may answer, so a client needs both grants. */
function boundPorts(limited: readonly Decision[]): (Decision & { readonly address: string })[] {
  const ports = new Map<string, Decision & { readonly address: string }>();
  for (const decision of limited) {
    const address = boundAddress(decision);
    if (address === undefined || decision.state === 'closed') continue;
    const key = `${address} ${decision.protocol} ${decision.first}`;
    const [rival, own = []] = [ports.get(key), limitOf(decision)];
    ports.set(key, { ...decision, address, grants: rival ? commonGrants(own, limitOf(rival) ?? []) : own });
  }
  return [...ports.values()];
}

/** The rules look these up only for a port that is in `PASSED`. */
export function passElements(passes: readonly Pass[]): Element[] {
  return FAMILIES.flatMap((family) =>
    [...groupBy(passes, ({ protocol }) => protocol)].flatMap(([protocol, list]) =>
      runs(
        list.map(({ first, last, grants }) => ({
          first: BigInt(first),
          last: BigInt(last),
          clients: clientsOf(grants)[family],
        })),
        BY_FAMILY[family].passGrants,
        (first, last) => portFields({ protocol, first: Number(first), last: Number(last) }),
      ),
    ),
  );
}

function runs(targets: GrantedSpan[], sets: GrantSets, keyOf: (first: bigint, last: bigint) => Field[]): Element[] {
  const elements: Element[] = [];
  const open = new Map<string, Clients & { readonly first: bigint }>();
  let previous: GrantedSpan | undefined;
  const end = (next: ClientList | undefined): void => {
    for (const [name, { link, sources, first }] of open) {
      if (next?.has(name)) continue;
      const key = keyOf(first, previous?.last ?? first);
      elements.push(link ? element(sets.links, [sources, ...key, link]) : element(sets.sources, [sources, ...key]));
      open.delete(name);
    }
  };
  for (const target of targets.sort((a, b) => Number(a.first - b.first))) {
    if (target.clients !== previous?.clients) {
      end(target.clients);
      for (const [name, clients] of target.clients)
        if (!open.has(name)) open.set(name, { ...clients, first: target.first });
    }
    previous = target;
  }
  end(undefined);
  return elements;
}

const clientLists = new WeakMap<readonly Grant[], Readonly<Record<Family, ClientList>>>();
const sourceSpans = new WeakMap<readonly string[], readonly AddressSpan[]>();

/** No two of one family overlap, except that those for any link may overlap with those for a named link. */
export function clientsOf(grants: readonly Grant[]): Readonly<Record<Family, ClientList>> {
  return cached(clientLists, grants, () => {
    const byLink = new Map<string | undefined, AddressSpan[]>();
    for (const { from = EVERY_ADDRESS, interfaces = [undefined] } of grants) {
      const spans = cached(sourceSpans, from, () => from.map(spanOfNetwork));
      for (const link of interfaces) cached(byLink, link, () => []).push(...spans);
    }
    const ofFamily = (family: Family): ClientList => {
      const spansOn = (link: string | undefined): AddressSpan[] =>
        byLink.get(link)?.filter((span) => span.family === family) ?? [];
      const clients = new Map<string, Clients>();
      for (const link of byLink.keys()) {
        for (const span of without(outermost(spansOn(link)), outermost(widerPatterns(link).flatMap(spansOn))))
          clients.set(`${link ?? ''} ${span.first} ${span.last}`, { link, sources: addressesField(span) });
      }
      return clients;
    };
    return { 4: ofFamily(4), 6: ofFamily(6) };
  });
}

/** For `eth0` these are `e*`, `et*`, `eth*` and `eth0*`. */
function widerPatterns(link = ''): string[] {
  const stem = link.replace('*', '');
  return Array.from(stem, (_, index) => `${stem.slice(0, index + 1)}*`).filter((pattern) => pattern !== link);
}

/** Both lists are disjoint and in rising order. */
function without(spans: readonly AddressSpan[], holes: readonly AddressSpan[]): AddressSpan[] {
  const rest: AddressSpan[] = [];
  let next = 0;
  for (let { family, first, last } of spans) {
    for (let hole = holes[next]; hole && hole.first <= last; hole = holes[++next]) {
      if (hole.first > first) rest.push({ family, first, last: hole.first - 1n });
      if (hole.last >= first) first = hole.last + 1n;
      if (hole.last > last) break;
    }
    if (first <= last) rest.push({ family, first, last });
  }
  return rest;
}
