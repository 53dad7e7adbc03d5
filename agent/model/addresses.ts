// IP addresses in the one spelling that nft and conntrack print, so that they compare as text.

import { isIP, SocketAddress } from 'node:net';
import ipaddr from 'ipaddr.js';
import { firstIndex } from '../util/collections.ts';

export const FAMILIES = [4, 6] as const;
export type Family = (typeof FAMILIES)[number];

export function familyOf(address: string): Family {
  return address.includes(':') ? 6 : 4;
}

export function isLoopback(address: string): boolean {
  return address === '::1' || address.startsWith('127.');
}

export function isWildcard(hostIP: string): boolean {
  return hostIP === '0.0.0.0' || hostIP === '::';
}

/**
 * Reads what kube-proxy reads: leading zeros are decimal, and an IPv4-mapped address is IPv4.
 * Anything that is not an address is missing, so no stray text reaches nft.
 */
export function canonicalAddress(text: string | undefined): string | undefined {
  if (typeof text !== 'string' || text.includes('%')) return undefined;
  const plain = text.replace(/(?<=^|[.:])0+(?=[\da-f])/gi, '');
  const family = isIP(plain);
  if (family !== 6) return family === 4 ? plain : undefined;
  return new SocketAddress({ address: plain, family: 'ipv6' }).address.replace(/^::ffff:(?=\d+\.)/, '');
}

export function addressesIn(texts: readonly (string | undefined)[]): string[] {
  return [...new Set(texts.flatMap((text) => canonicalAddress(text) ?? []))];
}

/** With the host bits cleared. A network of one address is that address alone. */
export function canonicalCidr(text: string): string | undefined {
  const [, host = '', digits] = /^(.*)\/(\d{1,3})$/.exec(text) ?? [];
  const address = canonicalAddress(host);
  if (address === undefined) return undefined;
  const prefix = Number(digits) - (widthOf(host) - widthOf(address));
  if (prefix === widthOf(address)) return address;
  if (prefix < 0 || prefix > widthOf(address)) return undefined;
  const network = ipaddr[`IPv${familyOf(address)}`].networkAddressFromCIDR(`${address}/${prefix}`);
  return `${canonicalAddress(network.toString())}/${prefix}`;
}

/** An address or CIDR that a person wrote. Leading zeros are refused, since some programs read them as octal. */
export function parseNetwork(text: string): string | undefined {
  if (/(^|\.)0\d+(\.|\/|$)/.test(text)) return undefined;
  return text.includes('/') ? canonicalCidr(text) : canonicalAddress(text);
}

export interface AddressSpan {
  readonly family: Family;
  readonly first: bigint;
  readonly last: bigint;
}

/** Of a canonical CIDR or address. */
export function spanOfNetwork(network: string): AddressSpan {
  const [address = '', prefix = widthOf(address)] = network.split('/');
  // ipaddr.js takes "::1.2.3.4" for an IPv4-mapped address, and the kernel does not.
  const bytes = ipaddr.parse(address.replace(/^::(?=\d+\.)/, '0::0:')).toByteArray();
  const first = BigInt(`0x${Buffer.from(bytes).toString('hex')}`);
  return { family: familyOf(address), first, last: first + (1n << BigInt(widthOf(address) - Number(prefix))) - 1n };
}

/** Canonical CIDRs and addresses. */
export class Networks {
  /** Widest first, and without those that lie inside another, since nft refuses overlapping intervals. */
  readonly disjoint: readonly string[];
  /** In rising order. */
  readonly #spans: Readonly<Record<Family, AddressSpan[]>> = { 4: [], 6: [] };

  constructor(networks: Iterable<string>) {
    const all = Array.from(networks, (network) => ({ network, ...spanOfNetwork(network) }));
    const kept = all
      .sort((a, b) => Number(a.first - b.first) || Number(b.last - a.last))
      .filter(
        (span) => span.first > (this.#spans[span.family].at(-1)?.last ?? -1n) && this.#spans[span.family].push(span),
      );
    const prefixOf = (network: string): number => Number(network.split('/')[1] ?? widthOf(network));
    this.disjoint = kept.map(({ network }) => network).sort((a, b) => prefixOf(a) - prefixOf(b));
  }

  /** Whether an address, or the whole of a CIDR, lies inside one of these. */
  has(network: string): boolean {
    const { family, first, last } = spanOfNetwork(network);
    const spans = this.#spans[family];
    const around = spans[firstIndex(spans, (span) => span.last >= last)];
    return around !== undefined && around.first <= first;
  }

  /** Two CIDRs are either apart or one inside the other, so what both have is the inner ones. */
  intersect(other: Networks): readonly string[] {
    return [
      ...new Set([...this.disjoint.filter((one) => other.has(one)), ...other.disjoint.filter((one) => this.has(one))]),
    ];
  }
}

function widthOf(address: string): number {
  return familyOf(address) === 4 ? 32 : 128;
}
