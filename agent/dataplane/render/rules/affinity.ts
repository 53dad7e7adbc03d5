import { FAMILIES, type Family } from '../../../model/addresses.ts';
import { PROTOCOLS } from '../../../model/ports.ts';
import { BY_FAMILY, DECIDED, GROUPS } from '../schema.ts';
import { type Chain, fromInside, onNodeportAddresses, PORT } from './phrases.ts';

/** Low bits of an affinity group's number, which make one variant of it per family and side. */
export const GROUP_BITS = { inside: 1, ipv6: 2 } as const;

/** A client in a group. nft 1.0.6 aborts on a rule that updates a map by a key of over 16 bytes, hence the hash. */
export const AFFINITY_KEY: Readonly<Record<Family, string>> = {
  4: 'ip saddr . ct mark',
  6: 'jhash ip6 saddr . ct mark mod 4294967295 seed 1',
};

/**
 * Leaves the client's backend in `meta priority`, drawing again if that backend has left its group.
 * The group sits in `ct mark` meanwhile: this runs before mangle, so nobody has written there yet.
 */
export function affinity(): Chain[] {
  return [
    {
      name: 'first_packet',
      rules: [
        `${PORT} @${DECIDED.name} return`,
        'fib daddr type != local return',
        ...onNodeportAddresses('find_group'),
      ],
    },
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
