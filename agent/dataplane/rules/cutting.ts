import type { ProgramSettings } from '../program.ts';
import { CLOSED, HEALTH_CHECKS, markText, SEVERED_MARK, TAKEN } from '../schema.ts';
import { type Chain, each, PORT, skipIpvs, skipLocalPods } from './phrases.ts';

/** Live flows ignore NAT rules, and deleting them takes a pass over conntrack per port. This stops them all at once. */
export function cutting({ closed }: ProgramSettings): Chain[] {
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
