// The pieces of nft syntax that several chains share.

import { FAMILIES, type Family } from '../../../model/addresses.ts';
import type { RuleSettings } from '../../../model/settings.ts';
import { BY_FAMILY, type FamilySets, OVERSIZED_PORTS, UPLINKS } from '../schema.ts';

export interface ProgramSettings extends RuleSettings {
  /** Count attempts, and change no packet's fate. */
  readonly observe: boolean;
}

export interface Chain {
  readonly name: string;
  readonly hook?: string;
  readonly rules: readonly string[];
}

export const IP: Readonly<Record<Family, string>> = { 4: 'ip', 6: 'ip6' };
export const PORT_PROTOCOLS = '{ tcp, udp, sctp }';
/**
 * The port that this tracked packet goes to now. Not `meta l4proto`: in a look-up of intervals, nft 1.0.6 swaps the
 * bytes of that one-byte field, and newer kernels refuse such a rule.
 */
export const PORT = 'ct protocol . th dport';
/** The port that the client dialled, in either direction and whatever NAT did. */
export const DIALLED_PORT = 'ct protocol . ct original proto-dst';

/** nft knows the type of `DIALLED_PORT` only in a rule that has named the protocols. */
export function onFlow(rule: string): string {
  return `meta l4proto ${PORT_PROTOCOLS} ${rule}`;
}

export function dialledAddress(ip: string): string {
  return `ct original ${ip} daddr`;
}

/** The same rules for each family. */
export function each(rules: (ip: string, sets: FamilySets, family: Family) => string | readonly string[]): string[] {
  return FAMILIES.flatMap((family) => rules(IP[family], BY_FAMILY[family], family));
}

/** IPVS makes every Service address a local one. */
export function skipIpvs(): string[] {
  return each((ip, sets) => `${ip} daddr @${sets.ipvsAddresses.name} return`);
}

/**
 * Only in prerouting. A pod's address is not enough, since an outsider can borrow it: the route back must take the
 * link that the packet came by. That is no proof on a link with the default route, unless pods can be bridged to it.
 */
export function fromPod(verdict: string): string[] {
  return each((ip, sets) =>
    [`iifname != @${UPLINKS.name}`, 'meta iifkind "bridge"'].map(
      (link) => `${ip} saddr @${sets.localPods.name} ${link} fib saddr . iif oif exists ${verdict}`,
    ),
  );
}

export function toOpenAddress(verdict: string): string[] {
  return each((ip, sets) => onFlow(`${dialledAddress(ip)} . ${DIALLED_PORT} @${sets.openAddresses.name} ${verdict}`));
}

export function toClosedAddress(verdict: string): string[] {
  return each((ip, sets) => {
    const address = dialledAddress(ip);
    const isNotOpen = `${address} . ${DIALLED_PORT} != @${sets.openAddresses.name}`;
    return [
      `${address} . ${DIALLED_PORT} @${sets.closedAddresses.name} ${verdict}`,
      `${address} @${sets.oversizedAddresses.name} ${DIALLED_PORT} @${OVERSIZED_PORTS.name} ${isNotOpen} ${verdict}`,
    ].map(onFlow);
  });
}
