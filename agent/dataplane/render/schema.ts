// The sets and maps of `table inet poolport`. A change in the cluster edits their elements, and may add
// or remove a one-rule chain (see `EXTRA_CHAINS`). It never edits the fixed rules.
import { FAMILIES, type Family } from '../../model/addresses.ts';
import { PROTOCOLS, type Protocol } from '../../model/ports.ts';
import type { Field, NftSet } from './element.ts';

export { type Element, markText, type NftSet } from './element.ts';

export const TABLE = { family: 'inet', name: 'poolport' } as const;
export const TABLE_NAME = `${TABLE.family} ${TABLE.name}`;

/** The whole `ct mark` of a flow that the sweep blocks, since it cannot be deleted. It spells "pool". */
export const BLOCKED_MARK = 0x706f6f6c;

export const PROTOCOL_NUMBERS: Readonly<Record<Protocol, number>> = { tcp: 6, udp: 17, sctp: 132 };

/** nft prints a name, or a number where there is no /etc/protocols. */
export function protocolOf(printed: string | number | undefined): Protocol | undefined {
  return PROTOCOLS.find((name) => name === printed || PROTOCOL_NUMBERS[name] === Number(printed));
}

export function portFields(protocol: Protocol, port: number): Field[] {
  return [PROTOCOL_NUMBERS[protocol], port];
}

const declared: NftSet[] = [];
export const SETS: readonly NftSet[] = declared;

function declare(name: string, shape: Omit<NftSet, 'name'>): NftSet {
  const set = { name, ...shape };
  declared.push(set);
  return set;
}

const PORT = ['inet_proto', 'inet_service'] as const;
const VERDICT = ['verdict'] as const;
const CHOICE = 'classid';
const GROUP = 'mark';
const flags = ['interval'] as const;

function perProtocol(make: (protocol: Protocol) => NftSet): Readonly<Record<Protocol, NftSet>> {
  return { tcp: make('tcp'), udp: make('udp'), sctp: make('sctp') };
}

/** One element that says which program this is. Cheap to list, so it shows at once when the table is lost. */
export const STAMP = declare('stamp', { key: ['mark'] });
/** The protocols being guarded. They expire unless the agent renews them. */
export const GUARD = declare('guard', { key: ['inet_proto'], flags: ['timeout'] });
/** Ports in the guard range that we leave to kube-proxy or the CNI. A closed one stays in, so that closing only adds. */
export const DECIDED = declare('decided', { key: PORT });
/** They pass the guard too, since kube-proxy may serve them on addresses where we do not. */
export const FORWARDED_NODE_PORTS = declare('forwarded_node_ports', { key: PORT });
export const CLOSED = declare('closed', { key: PORT });
/** Closed on the node or on some external address. One miss here clears a packet of all closing rules. */
export const CLOSED_SOMEWHERE = declare('closed_somewhere', { key: PORT });
export const HEALTH_CHECKS = declare('closed_health_checks', { key: PORT });
/** Closed for one owner but forwarded for another, whose flows must not be cut. */
export const TAKEN = declare('taken', { key: PORT });

export const ATTEMPTS = {
  decision: declare('closed_attempts', { key: ['inet_proto'], options: ['counter'] }),
  guard: declare('guard_attempts', { key: ['inet_proto'], options: ['counter'] }),
} as const;
export const PORT_ATTEMPTS = declare('port_attempts', {
  key: PORT,
  flags: ['dynamic', 'timeout'],
  options: ['size 65536', 'timeout 7d'],
});

/** An affinity group is the backends among which a client stays put: those of one Service port, or of all of them. */
export const GROUPS = {
  ofPort: declare('port_groups', { key: PORT, value: [GROUP] }),
  ofRange: perProtocol((protocol) =>
    declare(`range_groups_${protocol}`, { key: ['inet_service'], value: [GROUP], flags }),
  ),
  withInside: declare('groups_with_inside', { key: [GROUP] }),
  members: declare('group_members', { key: [GROUP, CHOICE] }),
  sizes: declare('group_sizes', { key: [GROUP], value: VERDICT }),
  slots: declare('group_slots', { key: [GROUP, CHOICE], value: [CHOICE] }),
} as const;

interface FamilySets {
  readonly closedAddresses: NftSet;
  readonly ipvsAddresses: NftSet;
  readonly nodeportAddresses: NftSet;
  readonly localPods: NftSet;
  readonly ports: NftSet;
  /** What the node and its pods get instead of `ports`, with `externalTrafficPolicy: Local`. */
  readonly insidePorts: NftSet;
  readonly ranges: Readonly<Record<Protocol, NftSet>>;
  readonly backends: NftSet;
  readonly rangeBackends: NftSet;
  readonly podPorts: NftSet;
  readonly boundPodPorts: NftSet;
  /** Each backend that sees its clients' addresses, twice, since nft cannot compare two fields. */
  readonly hairpins: NftSet;
  readonly groupTimeouts: NftSet;
  /** Written by packets, not by the agent. */
  readonly affinity: NftSet;
}

function familySets(family: Family): FamilySets {
  const address = `ipv${family}_addr` as const;
  const backend = [address, 'inet_service'] as const;
  const named = (name: string, shape: Omit<NftSet, 'name'>): NftSet => declare(`${name}${family}`, shape);
  return {
    closedAddresses: named('closed_addresses', { key: [address, ...PORT] }),
    ipvsAddresses: named('ipvs_addresses', { key: [address] }),
    nodeportAddresses: named('nodeport_addresses', { key: [address], flags }),
    localPods: named('local_pods', { key: [address], flags }),
    ports: named('ports', { key: PORT, value: VERDICT }),
    insidePorts: named('inside_ports', { key: PORT, value: VERDICT }),
    ranges: perProtocol((protocol) => named(`ranges_${protocol}`, { key: ['inet_service'], value: VERDICT, flags })),
    backends: named('backends', { key: [...PORT, CHOICE], value: backend }),
    rangeBackends: named('range_backends', { key: [CHOICE], value: [address] }),
    podPorts: named('pod_ports', { key: PORT, value: backend }),
    boundPodPorts: named('bound_pod_ports', { key: [address, ...PORT], value: backend }),
    hairpins: named('hairpins', { key: [address, address] }),
    groupTimeouts: named('group_timeouts', { key: [GROUP], value: VERDICT }),
    affinity: named('affinity', {
      key: family === 4 ? [address, GROUP] : [CHOICE],
      value: [CHOICE],
      flags: ['dynamic', 'timeout'],
      options: ['size 262144'],
    }),
  };
}

export const BY_FAMILY: Readonly<Record<Family, FamilySets>> = { 4: familySets(4), 6: familySets(6) };

/** The sets whose contents time and packets change, so that no audit can expect anything of them. */
export const VOLATILE: ReadonlySet<NftSet> = new Set([
  GUARD,
  ...Object.values(ATTEMPTS),
  PORT_ATTEMPTS,
  ...FAMILIES.map((family) => BY_FAMILY[family].affinity),
]);

/** Not a set: a chain that exists only while something needs it is tracked as an element of this, with its one rule. */
export const EXTRA_CHAINS: NftSet = { name: 'extra chains', key: [] };

export const ALL_PROTOCOLS: readonly number[] = PROTOCOLS.map((protocol) => PROTOCOL_NUMBERS[protocol]);
