import { type Family, familyOf } from '../model/addresses.ts';
import type { Endpoint, Node, Records } from '../model/objects.ts';
import { matchesPatterns, parsePatterns } from '../model/patterns.ts';
import { cached } from '../util/collections.ts';
import type { AddressBook } from './address-book.ts';
import type { Tier } from './annotations/tiers.ts';

/** What this node knows of its place in the cluster: which endpoints are in which tier, and at which address. */
export class Topology {
  readonly node: Node;
  readonly pool: string | undefined;
  readonly addresses: AddressBook;
  readonly #poolNodes: ReadonlySet<string>;
  readonly #tierNodes: NonNullable<Records['tierNodes']>;
  readonly #byPattern = new Map<string, ReadonlySet<string>>();

  constructor(
    { node, poolNodes, tierNodes = [] }: Pick<Records, 'node' | 'poolNodes' | 'tierNodes'>,
    pool: string | undefined,
    addresses: AddressBook,
  ) {
    this.node = node;
    this.pool = pool;
    this.addresses = addresses;
    this.#poolNodes = new Set([node.name, ...((poolNodes?.pool === pool && poolNodes?.names) || [])]);
    this.#tierNodes = tierNodes;
  }

  isIn(tier: Tier, { node = '' }: Endpoint): boolean {
    switch (tier.kind) {
      case 'any':
        return true;
      case 'node':
        return node === this.node.name;
      case 'pool':
        return this.#poolNodes.has(node);
      case 'pools':
        return cached(this.#byPattern, tier.pattern, (pattern) => this.#nodesOf(pattern)).has(node);
    }
  }

  /** Missing while the address may be another pod's. */
  addressOf({ address, pod }: Endpoint, family: Family): string | undefined {
    if (this.node.addresses.includes(address)) return address;
    if (pod === undefined) return this.addresses.stale ? undefined : address;
    return this.addresses.ofLocalPod(pod, [address]).find((confirmed) => familyOf(confirmed) === family);
  }

  #nodesOf(pattern: string): ReadonlySet<string> {
    const patterns = parsePatterns([pattern]);
    return new Set(this.#tierNodes.flatMap(({ pool, names }) => (matchesPatterns(patterns, pool) ? names : [])));
  }
}
