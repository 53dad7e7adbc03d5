/** The addresses that only tests use. The demo's addresses.ts has the others. */
import type { DualStack } from '../../../agent/demo/network/addresses.ts';

/** Free for load-balancer and external IPs: no host holds them. */
export const EXTERNAL_CIDRS: DualStack = { IPv4: '203.0.113.0/24', IPv6: '2001:db8:113::/64' };

/** A second subnet on that link, for addresses that a node holds but its Node object does not list. */
export const secondaryAddresses = (host: number): DualStack => ({
  IPv4: `198.51.100.${host}`,
  IPv6: `2001:db8:100::${host}`,
});

/** A further link of a node. The documentation ranges are used up, so IPv4 is from the range for benchmarks. */
export const linkAddresses = (link: number, host: number): DualStack => ({
  IPv4: `198.18.${link}.${host}`,
  IPv6: `2001:db8:18:${link}::${host}`,
});
