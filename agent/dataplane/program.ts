// The fixed rules of `table inet poolport`. They are text, because nft's JSON cannot declare all of it.
//
//   -190 filter  cut flows on closed ports; recall a client's backend (affinity)
//   -110 nat     forward Service ports, else close          <- ahead of kube-proxy, portmap and Docker
//    -90 nat     forward pod ports                          <- behind them
//     90 nat     masquerade
//    110 filter  cut replies from closed ports
//
// NAT chains see only a connection's first packet, so the rest pay for the filter chains alone.
import { FAMILIES, type Family } from '../policy/objects.ts';
import { formatSpan, PROTOCOLS, type Span } from '../policy/ports.ts';
import {
  ATTEMPTS,
  BY_FAMILY,
  CLOSED,
  DECIDED,
  GROUPS,
  GUARD,
  HEALTH_CHECKS,
  markText,
  PORT_ATTEMPTS,
  SEVERED_MARK,
  TAKEN,
} from './schema.ts';

export interface ProgramSettings {
  /** Count attempts, and change no packet's fate. */
  readonly observe: boolean;
  readonly closed: 'release' | 'reject' | 'drop';
  readonly guardRange: Span | 'off';
  readonly nodeportAddresses: 'primary' | 'all' | readonly string[];
  readonly markBit: number;
}

export interface Chain {
  readonly name: string;
  readonly hook?: string;
  readonly rules: readonly string[];
}

export const IP: Readonly<Record<Family, string>> = { 4: 'ip', 6: 'ip6' };
export const CLOSING_PRIORITY = -110;
/** Low bits of an affinity group's number, which make one variant of it per family and side. */
export const GROUP_BITS = { inside: 1, ipv6: 2 } as const;

/** A client in a group. nft 1.0.6 aborts on a rule that updates a map by a key of over 16 bytes, hence the hash. */
export const AFFINITY_KEY: Readonly<Record<Family, string>> = {
  4: 'ip saddr . ct mark',
  6: 'jhash ip6 saddr . ct mark mod 4294967295 seed 1',
};

export const REFUSE = ['meta l4proto tcp reject with tcp reset', 'reject'];
/** A DNAT to the packet's own destination ends NAT for the connection, so kube-proxy never sees it. */
export const RELEASE = ['dnat ip to ip daddr', 'dnat ip6 to ip6 daddr'];

const PORT = 'meta l4proto . th dport';
const LOOPBACK: Readonly<Record<Family, string>> = { 4: '127.0.0.0/8', 6: '::1' };

export function program(settings: ProgramSettings): Chain[] {
  if (settings.observe) return closing(settings);
  return [...closing(settings), ...cutting(settings), ...forwarding(settings), ...podPorts(), ...affinity()];
}

function closing({ observe, closed, guardRange }: ProgramSettings): Chain[] {
  const enforcing = (...rules: string[]): string[] => (observe ? [] : rules);
  const turnAway = observe ? 'accept' : closed === 'drop' ? 'drop' : 'goto refuse';
  const close = enforcing(...(closed === 'release' ? RELEASE : [turnAway]));
  const count = `meta l4proto @${ATTEMPTS.decision.name}`;
  const guard = (range: Span): string =>
    `th dport ${formatSpan(range)} meta l4proto @${GUARD.name} ${PORT} != @${DECIDED.name} goto guarded_port`;
  return [
    {
      name: 'nat_prerouting',
      hook: `nat hook prerouting priority ${CLOSING_PRIORITY}`,
      rules: [
        ...each((ip, sets) => `${ip} daddr . ${PORT} @${sets.closedAddresses.name} jump closed_address`),
        'fib daddr type local goto node_ports',
      ],
    },
    {
      name: 'nat_output',
      hook: `nat hook output priority ${CLOSING_PRIORITY}`,
      rules: ['fib daddr type local goto node_ports'],
    },
    {
      name: 'node_ports',
      rules: [
        ...skipIpvs(),
        ...enforcing('jump service_ports'),
        `${PORT} @${CLOSED.name} goto closed_port`,
        ...(guardRange === 'off' ? [] : [guard(guardRange)]),
      ],
    },
    {
      name: 'closed_port',
      rules: [
        ...enforcing('jump pod_ports'),
        count,
        `update @${PORT_ATTEMPTS.name} { ${PORT} counter }`,
        // Released, it would reach kube-proxy's own socket.
        `${PORT} @${HEALTH_CHECKS.name} ${turnAway}`,
        ...close,
      ],
    },
    { name: 'guarded_port', rules: [...enforcing('jump pod_ports'), `meta l4proto @${ATTEMPTS.guard.name}`, ...close] },
    {
      name: 'closed_address',
      rules: [
        ...skipLocalPods(),
        // With k3s the address is the node's own, where another owner may have the port.
        ...enforcing('fib daddr type local jump service_ports'),
        'fib daddr type local goto closed_port',
        count,
        // Released, it would be routed onward, and could loop.
        turnAway,
      ],
    },
    ...(observe ? [] : [{ name: 'refuse', rules: REFUSE }]),
  ];
}

/** Live flows ignore NAT rules, and deleting them takes a pass over conntrack per port. This stops them all at once. */
function cutting({ closed }: ProgramSettings): Chain[] {
  const cut = closed === 'drop' ? 'drop' : 'goto refuse';
  // On a released port, a flow without DNAT belongs to a host process.
  const live = closed === 'release' ? 'ct status dnat' : 'ct status confirmed';
  const start = [
    `ct mark ${markText(SEVERED_MARK)} goto severed`,
    'ct direction reply accept',
    'ct status ! confirmed goto first_packet',
    `${PORT} @${CLOSED.name} jump cut_port`,
  ];
  const SOURCE_PORT = 'meta l4proto . th sport';
  return [
    {
      name: 'filter_prerouting',
      hook: 'filter hook prerouting priority -190',
      rules: [...start, ...each((ip, sets) => `${ip} daddr . ${PORT} @${sets.closedAddresses.name} goto cut_address`)],
    },
    { name: 'filter_output', hook: 'filter hook output priority -190', rules: start },
    // What tells the client, an ICMP error or a reset, counts as a reply.
    {
      name: 'severed',
      rules: [`ct direction original ${cut}`, 'ct state related return', 'tcp flags rst return', 'drop'],
    },
    {
      name: 'cut_port',
      rules: [
        'fib daddr type != local return',
        ...skipIpvs(),
        `${PORT} @${TAKEN.name} return`,
        `${live} ${cut}`,
        `${PORT} @${HEALTH_CHECKS.name} ${cut}`,
      ],
    },
    {
      name: 'cut_address',
      rules: [...skipLocalPods(), `fib daddr type local ${PORT} @${TAKEN.name} return`, `${live} ${cut}`],
    },
    {
      name: 'filter_postrouting',
      hook: 'filter hook postrouting priority 110',
      rules: [
        'ct direction original accept',
        `${SOURCE_PORT} @${CLOSED.name} fib saddr type local goto cut_reply`,
        ...each(
          (ip, sets) =>
            `${ip} saddr . ${SOURCE_PORT} @${sets.closedAddresses.name} ${ip} daddr != @${sets.localPods.name} fib daddr type != local goto cut_reply`,
        ),
      ],
    },
    {
      name: 'cut_reply',
      // The reset that tells the client comes this way too.
      rules: [
        'tcp flags rst return',
        `fib saddr type local ${SOURCE_PORT} @${TAKEN.name} return`,
        'ct status dnat drop',
      ],
    },
  ];
}

/**
 * A port's verdict draws a number into `meta priority`, and one map turns port and number into a backend.
 * nft has no variables, and cannot add a rule that draws inside the map's key to a live table. The field
 * only steers queueing, and routing overwrites it.
 */
function forwarding({ markBit }: ProgramSettings): Chain[] {
  const mark = markText(2 ** markBit);
  const masquerade = `meta mark set meta mark | ${mark}`;
  return [
    { name: 'service_ports', rules: onNodeportAddresses('service_ports') },
    ...FAMILIES.flatMap((family): Chain[] => {
      const [ip, sets] = [IP[family], BY_FAMILY[family]];
      return [
        {
          name: `service_ports${family}`,
          rules: [
            ...fromInside(family, `${PORT} vmap @${sets.insidePorts.name}`),
            `${PORT} vmap @${sets.ports.name}`,
            ...PROTOCOLS.map((protocol) => `${protocol} dport vmap @${sets.ranges[protocol].name}`),
          ],
        },
        { name: `masqueraded${family}`, rules: [`${masquerade} goto direct${family}`] },
        {
          name: `direct${family}`,
          rules: [
            `meta mark & ${mark} == 0 fib saddr type local ${masquerade}`,
            `dnat ${ip} to ${PORT} . meta priority map @${sets.backends.name}`,
            `dnat ${ip} to meta priority map @${sets.rangeBackends.name}`,
            // A transaction can remove the place between the draw and the look-up. The first place is the last to go.
            `meta priority set 0:1 dnat ${ip} to ${PORT} . meta priority map @${sets.backends.name}`,
            'goto refuse',
          ],
        },
      ];
    }),
    {
      name: 'nat_postrouting',
      hook: 'nat hook postrouting priority 90',
      rules: [
        `meta mark & ${mark} != 0 meta mark set meta mark ^ ${mark} masquerade fully-random`,
        ...each((ip, sets) => `ct status dnat ${ip} saddr . ${ip} daddr @${sets.hairpins.name} masquerade`),
        // Without br_netfilter, a neighbour's reply would cross the bridge untranslated. With it, there is no iif here.
        ...each(
          (ip, sets) =>
            `ct status dnat meta iifkind "bridge" meta oifkind "bridge" ${ip} saddr @${sets.localPods.name} ${ip} daddr . ${ip} daddr @${sets.hairpins.name} masquerade`,
        ),
      ],
    },
  ];
}

function podPorts(): Chain[] {
  return [
    ...['prerouting', 'output'].map((hook) => ({
      name: `fallback_${hook}`,
      hook: `nat hook ${hook} priority -90`,
      rules: ['fib daddr type local goto pod_ports'],
    })),
    {
      name: 'pod_ports',
      rules: [
        ...skipLoopback(),
        ...skipIpvs(),
        ...each((ip, sets) => `dnat ${ip} to ${ip} daddr . ${PORT} map @${sets.boundPodPorts.name}`),
        ...each((ip, sets) => `dnat ${ip} to ${PORT} map @${sets.podPorts.name}`),
      ],
    },
  ];
}

/**
 * Leaves the client's backend in `meta priority`, drawing again if that backend has left its group.
 * The group sits in `ct mark` meanwhile: this runs before mangle, so nobody has written there yet.
 */
function affinity(): Chain[] {
  return [
    { name: 'first_packet', rules: ['fib daddr type != local return', ...onNodeportAddresses('find_group')] },
    ...FAMILIES.flatMap((family): Chain[] => {
      const sets = BY_FAMILY[family];
      const client = AFFINITY_KEY[family];
      const recall = `goto recall_backend${family}`;
      return [
        {
          name: `find_group${family}`,
          rules: [
            `ct mark set ${PORT} map @${GROUPS.ofPort.name} ${recall}`,
            ...PROTOCOLS.map(
              (protocol) => `ct mark set ${protocol} dport map @${GROUPS.ofRange[protocol].name} ${recall}`,
            ),
          ],
        },
        {
          name: `recall_backend${family}`,
          rules: [
            ...(family === 6 ? [`ct mark set ct mark | ${GROUP_BITS.ipv6}`] : []),
            ...fromInside(family, `ct mark @${GROUPS.withInside.name} ct mark set ct mark | ${GROUP_BITS.inside}`),
            `meta priority set ${family === 4 ? 'none' : client}`,
            `meta priority set ${family === 4 ? client : 'meta priority'} map @${sets.affinity.name}`,
            `ct mark . meta priority != @${GROUPS.members.name} jump draw_backend${family}`,
            `ct mark vmap @${sets.groupTimeouts.name}`,
            'ct mark set 0',
          ],
        },
        {
          name: `draw_backend${family}`,
          rules: [
            `delete @${sets.affinity.name} { ${client} : meta priority }`,
            `ct mark vmap @${GROUPS.sizes.name}`,
            `meta priority set ct mark . meta priority map @${GROUPS.slots.name}`,
          ],
        },
      ];
    }),
  ];
}

function each(rule: (ip: string, sets: (typeof BY_FAMILY)[Family], family: Family) => string): string[] {
  return FAMILIES.map((family) => rule(IP[family], BY_FAMILY[family], family));
}

function onNodeportAddresses(chain: string): string[] {
  return [
    ...skipLoopback(),
    ...skipIpvs(),
    ...each((ip, sets, family) => `${ip} daddr @${sets.nodeportAddresses.name} goto ${chain}${family}`),
  ];
}

function fromInside(family: Family, rule: string): string[] {
  return [`fib saddr type local ${rule}`, `${IP[family]} saddr @${BY_FAMILY[family].localPods.name} ${rule}`];
}

function skipLoopback(): string[] {
  return each((ip, _, family) => `${ip} daddr ${LOOPBACK[family]} return`);
}

/** IPVS makes every Service address a local one. */
function skipIpvs(): string[] {
  return each((ip, sets) => `${ip} daddr @${sets.ipvsAddresses.name} return`);
}

/** The route check keeps an outsider from borrowing a pod's address. */
function skipLocalPods(): string[] {
  return each((ip, sets) => `${ip} saddr @${sets.localPods.name} fib saddr . iif oif exists return`);
}
