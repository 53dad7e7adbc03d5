import { formatSpan, type Span } from '../../../model/ports.ts';
import {
  ATTEMPTS,
  CLOSED,
  CLOSED_SOMEWHERE,
  DECIDED,
  FORWARDED_NODE_PORTS,
  GUARD,
  HEALTH_CHECKS,
  PORT_ATTEMPTS,
} from '../schema.ts';
import type { ProgramSettings } from './phrases.ts';
import { type Chain, each, PORT, skipIpvs, skipLocalPods } from './phrases.ts';

export const CLOSING_PRIORITY = -110;
export const REFUSE = ['meta l4proto tcp reject with tcp reset', 'reject'];
/** A DNAT to the packet's own destination ends NAT for the connection, so kube-proxy never sees it. */
export const RELEASE = ['dnat ip to ip daddr', 'dnat ip6 to ip6 daddr'];

export function closing({ observe, closed, guardRange }: ProgramSettings): Chain[] {
  const enforcing = (...rules: string[]): string[] => (observe ? [] : rules);
  const turnAway = observe ? 'accept' : closed === 'drop' ? 'drop' : 'goto refuse';
  const close = enforcing(...(closed === 'release' ? RELEASE : [turnAway]));
  const count = `meta l4proto @${ATTEMPTS.decision.name}`;
  const guard = (range: Span): string =>
    `th dport ${formatSpan(range)} meta l4proto @${GUARD.name} ${PORT} != @${DECIDED.name} ${PORT} != @${FORWARDED_NODE_PORTS.name} goto guarded_port`;
  // Most of what a new connection costs is saved here. No later rule of this chain applies to such a port.
  const passOpenPort = `${PORT} @${DECIDED.name} ${PORT} != @${CLOSED_SOMEWHERE.name} accept`;
  return [
    {
      name: 'nat_prerouting',
      hook: `nat hook prerouting priority ${CLOSING_PRIORITY}`,
      rules: [
        passOpenPort,
        ...each((ip, sets) => `${ip} daddr . ${PORT} @${sets.closedAddresses.name} jump closed_address`),
        'fib daddr type local goto node_ports',
      ],
    },
    {
      name: 'nat_output',
      hook: `nat hook output priority ${CLOSING_PRIORITY}`,
      rules: [passOpenPort, 'fib daddr type local goto node_ports'],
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
