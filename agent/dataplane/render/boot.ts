// `boot.nft` closes ports from power-on until the agent starts. The host's own nft loads it, and a set
// written by a newer nft can crash kube-proxy's older one, so there are plain rules only.

import { familyOf } from '../../model/addresses.ts';
import type { Enforced } from '../../model/enforced.ts';
import { formatSpan, type Ports, PROTOCOLS } from '../../model/ports.ts';
import { CLOSING_PRIORITY, REFUSE, RELEASE } from './rules/closing.ts';
import { type Chain, IP } from './rules/phrases.ts';
import { TABLE_NAME } from './schema.ts';
import { chainsText } from './transaction.ts';

/** It only adds chains, so loading it while an agent runs loses nothing. The agent's next load removes them. */
export function bootRuleset({ outcome, records: { node }, rules: { closed: action } }: Enforced): string {
  const closed = [...outcome.decisions, ...outcome.shadowed].filter(({ state }) => state === 'closed');
  const turnAway = action === 'drop' ? 'drop' : 'goto boot_refuse';
  const rulesFor = (ports: readonly Ports[], verdict: string): string[] =>
    merged(ports).map((run) => `${match(run)} ${verdict}`);
  const addressRules = outcome.closedServices.flatMap(({ externalAddresses, ports }) =>
    externalAddresses.flatMap((address) =>
      ports.map(
        ({ protocol, port }) =>
          `${IP[familyOf(address)]} daddr ${address} ${match({ protocol, first: port, last: port })} jump boot_address`,
      ),
    ),
  );
  const toPorts = 'fib daddr type local goto boot_ports';
  const chains: Chain[] = [
    { name: 'boot_refuse', rules: REFUSE },
    { name: 'boot_close', rules: action === 'release' ? RELEASE : [turnAway] },
    {
      name: 'boot_address',
      rules: [
        ...node.podCidrs.map((cidr) => `${IP[familyOf(cidr)]} saddr ${cidr} fib saddr . iif oif exists return`),
        'fib daddr type local goto boot_close',
        turnAway,
      ],
    },
    {
      name: 'boot_ports',
      rules: [
        ...rulesFor(
          closed.filter(({ kind }) => kind === 'healthCheck'),
          turnAway,
        ),
        ...rulesFor(
          closed.filter(({ kind }) => kind !== 'healthCheck'),
          'goto boot_close',
        ),
      ],
    },
    // Just behind the agent's own chains, should they be there.
    {
      name: 'boot_prerouting',
      hook: `nat hook prerouting priority ${CLOSING_PRIORITY + 1}`,
      rules: [...addressRules, toPorts],
    },
    { name: 'boot_output', hook: `nat hook output priority ${CLOSING_PRIORITY + 1}`, rules: [toPorts] },
  ];
  return [
    '# Written by poolport: the ports that are closed on this node.\n',
    chainsText(chains.map((chain) => ({ ...chain, rules: [] }))),
    ...chains.map(({ name }) => `flush chain ${TABLE_NAME} ${name}\n`),
    chainsText(chains),
  ].join('');
}

function match(ports: Ports): string {
  return `${ports.protocol} dport ${formatSpan(ports)}`;
}

/** Neighbouring ports share a rule. */
function merged(ports: readonly Ports[]): Ports[] {
  return PROTOCOLS.flatMap((protocol) => {
    const runs: { protocol: typeof protocol; first: number; last: number }[] = [];
    for (const { first } of ports.filter((port) => port.protocol === protocol).sort((a, b) => a.first - b.first)) {
      const run = runs.at(-1);
      if (run !== undefined && first <= run.last + 1) run.last = first;
      else runs.push({ protocol, first, last: first });
    }
    return runs;
  });
}
