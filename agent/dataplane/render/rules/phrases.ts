// The pieces of nft syntax that several chains share.

import { FAMILIES, type Family } from '../../../model/addresses.ts';
import type { RuleSettings } from '../../../model/settings.ts';
import { BY_FAMILY } from '../schema.ts';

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
export const PORT = 'meta l4proto . th dport';
const LOOPBACK: Readonly<Record<Family, string>> = { 4: '127.0.0.0/8', 6: '::1' };

export function each(rule: (ip: string, sets: (typeof BY_FAMILY)[Family], family: Family) => string): string[] {
  return FAMILIES.map((family) => rule(IP[family], BY_FAMILY[family], family));
}

export function onNodeportAddresses(chain: string): string[] {
  return [
    ...skipLoopback(),
    ...skipIpvs(),
    ...each((ip, sets, family) => `${ip} daddr @${sets.nodeportAddresses.name} goto ${chain}${family}`),
  ];
}

export function fromInside(family: Family, rule: string): string[] {
  return [`fib saddr type local ${rule}`, `${IP[family]} saddr @${BY_FAMILY[family].localPods.name} ${rule}`];
}

export function skipLoopback(): string[] {
  return each((ip, _, family) => `${ip} daddr ${LOOPBACK[family]} return`);
}

/** IPVS makes every Service address a local one. */
export function skipIpvs(): string[] {
  return each((ip, sets) => `${ip} daddr @${sets.ipvsAddresses.name} return`);
}

/** The route check keeps an outsider from borrowing a pod's address. */
export function skipLocalPods(): string[] {
  return each((ip, sets) => `${ip} saddr @${sets.localPods.name} fib saddr . iif oif exists return`);
}
