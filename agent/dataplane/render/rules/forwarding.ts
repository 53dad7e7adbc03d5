import { FAMILIES } from '../../../model/addresses.ts';
import { PROTOCOLS } from '../../../model/ports.ts';
import { BY_FAMILY, markText } from '../schema.ts';
import type { ProgramSettings } from './phrases.ts';
import { type Chain, each, fromInside, IP, onNodeportAddresses, PORT, skipIpvs, skipLoopback } from './phrases.ts';

/**
 * A port's verdict draws a number into `meta priority`, and one map turns port and number into a backend.
 * nft has no variables, and cannot add a rule that draws inside the map's key to a live table. The field
 * only steers queueing, and routing overwrites it.
 */
export function forwarding({ markBit }: ProgramSettings): Chain[] {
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
        ...each((ip, sets) => `ct status dnat ${ip} daddr . ${ip} daddr @${sets.hairpins.name} goto hairpin`),
      ],
    },
    {
      name: 'hairpin',
      rules: [
        ...each((ip, sets) => `${ip} saddr . ${ip} daddr @${sets.hairpins.name} masquerade`),
        // Without br_netfilter, a neighbour's reply would cross the bridge untranslated. With it, there is no iif here.
        ...each(
          (ip, sets) => `meta iifkind "bridge" meta oifkind "bridge" ${ip} saddr @${sets.localPods.name} masquerade`,
        ),
      ],
    },
  ];
}

export function podPorts(): Chain[] {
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
