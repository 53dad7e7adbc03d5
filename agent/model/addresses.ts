// IP addresses in the one spelling that nft and conntrack print, so that they compare as text.
import { BlockList, isIP, SocketAddress } from 'node:net';
import ipaddr from 'ipaddr.js';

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

/** Anything that is not an address is missing, so no stray text reaches nft. */
export function canonicalAddress(text: string | undefined): string | undefined {
  if (typeof text !== 'string' || text.includes('%')) return undefined;
  const family = isIP(text);
  if (family !== 6) return family === 4 ? text : undefined;
  return new SocketAddress({ address: text, family: 'ipv6' }).address;
}

export function addressesIn(texts: readonly (string | undefined)[]): string[] {
  return [...new Set(texts.flatMap((text) => canonicalAddress(text) ?? []))];
}

/** With the host bits cleared. A network of one address is that address alone. */
export function canonicalCidr(text: string): string | undefined {
  const [, host, digits] = /^(.*)\/(\d{1,3})$/.exec(text) ?? [];
  const address = canonicalAddress(host);
  if (address === undefined) return undefined;
  const prefix = Number(digits);
  if (prefix >= widthOf(address)) return prefix === widthOf(address) ? address : undefined;
  if (familyOf(address) === 6 && address.includes('.')) return undefined;
  const network = ipaddr[`IPv${familyOf(address)}`].networkAddressFromCIDR(`${address}/${prefix}`);
  return `${canonicalAddress(network.toString())}/${prefix}`;
}

/** Canonical CIDRs and addresses. */
export class Networks {
  /** Without those that lie inside another, since nft refuses overlapping intervals. */
  readonly disjoint: string[] = [];
  readonly #list = { 4: new BlockList(), 6: new BlockList() };

  constructor(cidrs: Iterable<string>) {
    const parsed = [...cidrs].map((cidr) => {
      const [address = '', prefix] = cidr.split('/');
      return { cidr, address, prefix: Number(prefix ?? widthOf(address)) };
    });
    for (const { cidr, address, prefix } of parsed.sort((a, b) => a.prefix - b.prefix)) {
      if (this.has(address)) continue;
      this.#list[familyOf(address)].addSubnet(address, prefix, `ipv${familyOf(address)}`);
      this.disjoint.push(cidr);
    }
  }

  has(address: string): boolean {
    return this.#list[familyOf(address)].check(address, `ipv${familyOf(address)}`);
  }
}

function widthOf(address: string): number {
  return familyOf(address) === 4 ? 32 : 128;
}
