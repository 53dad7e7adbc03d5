// IP addresses in the one spelling that nft and conntrack print, so that they compare as text.
import { BlockList, isIP, SocketAddress } from 'node:net';
import { familyOf } from './policy/objects.ts';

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
  const [host, digits = '', ...rest] = text.split('/');
  const address = canonicalAddress(host);
  if (address === undefined || rest.length > 0 || !/^\d{1,3}$/.test(digits)) return undefined;
  const prefix = Number(digits);
  const width = widthOf(address);
  if (prefix >= width) return prefix === width ? address : undefined;
  const network = (groups: readonly number[], bits: number): number[] =>
    groups.map((group, index) => {
      const hostBits = Math.max(0, Math.min(bits, (index + 1) * bits - prefix));
      return (group >> hostBits) << hostBits;
    });
  if (width === 32) return `${network(address.split('.').map(Number), 8).join('.')}/${prefix}`;
  if (address.includes('.')) return undefined;
  const [head = [], tail = []] = address.split('::').map((part) => part.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
  const masked = network(
    groups.map((group) => Number.parseInt(group, 16)),
    16,
  );
  return `${canonicalAddress(masked.map((group) => group.toString(16)).join(':'))}/${prefix}`;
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
