import { BLOCKED_MARK, CLOSED, CLOSED_SOMEWHERE, HEALTH_CHECKS, markText, TAKEN } from '../schema.ts';
import type { ProgramSettings } from './phrases.ts';
import { type Chain, each, PORT, skipIpvs, skipLocalPods } from './phrases.ts';

/** Live flows ignore NAT rules, and deleting them takes a pass over conntrack per port. This stops them all at once. */
export function cutting({ closed }: ProgramSettings): Chain[] {
  const cut = closed === 'drop' ? 'drop' : 'goto refuse';
  // On a released port, a flow without DNAT belongs to a host process.
  const live = closed === 'release' ? 'ct status dnat' : 'ct status confirmed';
  // Every packet on the node runs these, so they make one set look-up at most.
  const screen = (chain: string): string[] => [
    `ct mark ${markText(BLOCKED_MARK)} goto blocked`,
    'ct direction reply accept',
    'ct status ! confirmed goto first_packet',
    `${PORT} @${CLOSED_SOMEWHERE.name} goto ${chain}`,
  ];
  const SOURCE_PORT = 'meta l4proto . th sport';
  return [
    { name: 'filter_prerouting', hook: 'filter hook prerouting priority -190', rules: screen('cut_incoming') },
    { name: 'filter_output', hook: 'filter hook output priority -190', rules: screen('cut_port') },
    {
      name: 'cut_incoming',
      rules: [
        'jump cut_port',
        ...each((ip, sets) => `${ip} daddr . ${PORT} @${sets.closedAddresses.name} goto cut_address`),
      ],
    },
    // What tells the client, an ICMP error or a reset, counts as a reply.
    {
      name: 'blocked',
      rules: [`ct direction original ${cut}`, 'ct state related return', 'tcp flags rst return', 'drop'],
    },
    {
      name: 'cut_port',
      rules: [
        `${PORT} != @${CLOSED.name} return`,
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
      rules: [`ct direction reply ${SOURCE_PORT} @${CLOSED_SOMEWHERE.name} goto cut_outgoing`],
    },
    {
      name: 'cut_outgoing',
      rules: [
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
