// Sends a new connection to a backend of a Service, or to a pod.

import { FAMILIES, type Family } from '../../../model/addresses.ts';
import { BY_FAMILY, GROUPS, SAVED, SERVICE_OWNERS } from '../schema.ts';
import { FLAGS, Labels, ownerChains, TAGS } from './labels.ts';
import { type Chain, DIALLED_PORT, each, IP, onFlow, PORT, type ProgramSettings, skipIpvs } from './phrases.ts';

const LOOPBACK: Readonly<Record<Family, string>> = { 4: '127.0.0.0/8', 6: '::1' };
const BACKEND = 'ct mark . meta priority';

/** A client in a group. nft 1.0.6 aborts on a rule that updates a map by a key of over 16 bytes, hence the hash. */
export const AFFINITY_KEY: Readonly<Record<Family, string>> = {
  4: 'ip saddr . ct mark',
  6: 'jhash ip6 saddr . ct mark mod 4294967295 seed 1',
};

export function forwarding(settings: ProgramSettings): Chain[] {
  const labels = new Labels(settings);
  return [
    onNodeportAddress('service_ports', true),
    onNodeportAddress('inside_service_ports', false),
    ...FAMILIES.flatMap((family) => [...servicePorts(family, labels), ...choosing(family)]),
    ...borrowing(labels),
    ...podPorts(),
    ...ownerChains(labels),
    ...masquerading(labels),
  ];
}

/**
 * IPVS makes each new Service address a local one before the agent can hear of it, so `fib` alone would capture it.
 * An address of the link that a packet came by is surely the node's, but older kernels can tell only for IPv4.
 */
function onOwnAddress(arrived: boolean, rule: (family: Family) => string): string[] {
  return [
    ...each((ip, _, family) => `${ip} daddr ${LOOPBACK[family]} return`),
    ...skipIpvs(),
    ...each((ip, sets, family) => `${ip} daddr @${sets.ownAddresses.name} ${rule(family)}`),
    ...(arrived ? [`meta nfproto ipv4 fib daddr . iif type local ${rule(4)}`] : []),
  ];
}

function onNodeportAddress(name: string, arrived: boolean): Chain {
  const rule = (family: Family): string =>
    `${IP[family]} daddr @${BY_FAMILY[family].nodeportAddresses.name} goto ${name}${family}`;
  return { name, rules: onOwnAddress(arrived, rule) };
}

function servicePorts(family: Family, labels: Labels): Chain[] {
  const [ip, sets] = [IP[family], BY_FAMILY[family]];
  const [groups, rangeGroups] = sets.groups;
  const masquerade = labels.set(FLAGS.masquerade);
  // A transaction can remove an element between two look-ups, so a choice that fails is made again.
  const forward = (choose: string): string[] => ['jump borrow', `jump ${choose}`, `jump ${choose}`, 'drop'];
  const address = `${BACKEND} map @${sets.backendAddresses.name}`;
  const chains = {
    service_ports: sets.ports.map((set) => `${PORT} vmap @${set.name}`),
    inside_service_ports: [`${PORT} @${sets.insidePorts.name} goto inside${family}`, `goto service_ports${family}`],
    masqueraded: [masquerade, `goto direct${family}`],
    direct: forward(`choose${family}`),
    inside: forward(`choose_inside${family}`),
    choose: [
      `ct mark set ${PORT} map @${groups.name} goto deliver${family}`,
      `ct mark set ${PORT} map @${rangeGroups.name} goto deliver_range${family}`,
    ],
    choose_inside: [`ct mark set ${PORT} map @${sets.insideGroups.name} goto deliver${family}`],
    deliver: [
      `jump recall_backend${family}`,
      onFlow(`dnat ${ip} to ${PORT} . meta priority map @${sets.exceptions.name}`),
      onFlow(`dnat ${ip} to ${BACKEND} map @${sets.backends.name}`),
      onFlow(`dnat ${ip} to ${address} : ${PORT} map @${sets.targetPorts.name}`),
    ],
    deliver_range: [`jump recall_backend${family}`, `dnat ${ip} to ${address}`],
  };
  return Object.entries(chains).map(([name, rules]) => ({ name: `${name}${family}`, rules }));
}

/** Leaves a backend's number in `meta priority`: the client's last one while that is in the group, else a new one. */
function choosing(family: Family): Chain[] {
  const sets = BY_FAMILY[family];
  const client = AFFINITY_KEY[family];
  return [
    {
      name: `recall_backend${family}`,
      rules: [
        `meta priority set ${family === 4 ? 'none' : client}`,
        `meta priority set ${family === 4 ? client : 'meta priority'} map @${sets.affinity.name}`,
        `${BACKEND} != @${GROUPS.members.name} jump draw_backend${family}`,
        `ct mark vmap @${sets.groupTimeouts.name}`,
      ],
    },
    {
      name: `draw_backend${family}`,
      rules: [
        `delete @${sets.affinity.name} { ${client} : meta priority }`,
        `ct mark vmap @${GROUPS.sizes.name}`,
        `meta priority set ${BACKEND} map @${GROUPS.slots.name}`,
      ],
    },
  ];
}

/**
 * nft has no variables, and `dnat` ends the chain. So the group is held in `ct mark` and the backend in
 * `meta priority`, and the first chain after NAT puts back what was there. Mostly that is zero and needs no saving.
 */
function borrowing(labels: Labels): Chain[] {
  const packet = `${DIALLED_PORT} . th sport`;
  const fields = Object.entries(SAVED).map(([field, { name }]) => ({
    save: onFlow(`${field} != 0 update @${name} { ${packet} : ${field} }`),
    clear: `${field} set 0`,
    restore: onFlow(`${field} set ${packet} map @${name} delete @${name} { ${packet} : ${field} }`),
  }));
  return [
    {
      name: 'borrow',
      rules: [
        labels.set(FLAGS.borrowed),
        ...SERVICE_OWNERS.map((set) => `${PORT} vmap @${set.name}`),
        `fib saddr type local ${labels.set(FLAGS.masquerade)}`,
        ...fields.map(({ save }) => save),
      ],
    },
    { name: 'give_back', rules: fields.flatMap(({ clear, restore }) => [clear, restore]) },
  ];
}

function podPorts(): Chain[] {
  const toPods = (family: Family): string => `goto pod_ports${family}`;
  return [
    {
      name: 'fallback_prerouting',
      hook: 'nat hook prerouting priority -90',
      rules: ['fib daddr type != local return', ...onOwnAddress(true, toPods)],
    },
    { name: 'fallback_output', hook: 'nat hook output priority -90', rules: ['fib daddr type local goto pod_ports'] },
    { name: 'pod_ports', rules: onOwnAddress(false, toPods) },
    ...FAMILIES.map((family) => {
      const [ip, sets] = [IP[family], BY_FAMILY[family]];
      return {
        name: `pod_ports${family}`,
        rules: [
          `${ip} daddr . ${PORT} vmap @${sets.boundPodOwners.name}`,
          onFlow(`dnat ${ip} to ${ip} daddr . ${PORT} map @${sets.boundPodPorts.name}`),
          `${PORT} vmap @${sets.podOwners.name}`,
          onFlow(`dnat ${ip} to ${PORT} map @${sets.podPorts.name}`),
        ],
      };
    }),
  ];
}

function masquerading(labels: Labels): Chain[] {
  return [
    {
      name: 'nat_postrouting',
      hook: 'nat hook postrouting priority 90',
      rules: [`${labels.isOurs} goto forwarded_source`],
    },
    {
      name: 'forwarded_source',
      rules: [
        `${labels.has(FLAGS.masquerade)} masquerade fully-random`,
        ...[TAGS.released, TAGS.passed].map((tag) => `${labels.isTagged(tag)} return`),
        ...each((ip, { directBackends, localPods: { name: pods } }) => [
          `${ip} saddr . ${ip} daddr @${directBackends.name} masquerade`,
          // Without br_netfilter, a neighbour's reply would cross the bridge untranslated. With it, there is no iif here.
          `meta iifkind "bridge" meta oifkind "bridge" ${ip} saddr @${pods} ${ip} daddr @${pods} masquerade`,
        ]),
      ],
    },
  ];
}
