// What the rules record about clients of closed ports.

import { onePort, type Ports, type Protocol, portKey } from '../../model/ports.ts';
import type { RecentClients } from '../../model/status.ts';
import { groupBy } from '../../util/collections.ts';
import { ATTEMPTS, CLOSED, PORT_ATTEMPTS, protocolOf, RECENT_CLIENTS } from '../render/schema.ts';
import type { ListedElement } from './listing.ts';
import type { Nft } from './nft.ts';

const CLIENTS_PER_PORT = 10;

export type AttemptListener = (by: keyof typeof ATTEMPTS, protocol: Protocol, count: number) => void;

/** Connection attempts on closed ports, from the kernel's counters. The totals start again with every load. */
export class Attempts {
  readonly #nft: Nft;
  readonly #listener: AttemptListener;
  readonly #seen = new Map<string, number>();

  constructor(nft: Nft, listener: AttemptListener) {
    this.#nft = nft;
    this.#listener = listener;
  }

  /** Reports those since the last call. */
  async collect(): Promise<void> {
    for (const by of ['decision', 'guard'] as const) {
      for (const { key, packets } of (await this.#nft.readSmall(ATTEMPTS[by])) ?? []) {
        const protocol = protocolOf(key[0]);
        if (protocol === undefined) continue;
        const before = this.#seen.get(`${by} ${protocol}`) ?? 0;
        this.#seen.set(`${by} ${protocol}`, packets);
        this.#listener(by, protocol, packets >= before ? packets - before : packets);
      }
    }
  }

  tableReplaced(): void {
    this.#seen.clear();
  }

  /** By `portKey`. */
  async perPort(): Promise<Map<number, number>> {
    const counters = withPorts(await this.#nft.readLarge(PORT_ATTEMPTS));
    return new Map(counters.map(({ protocol, first, packets }) => [portKey(protocol, first), packets]));
  }

  /** The latest first: each attempt renews its client's element. */
  async recentClients(): Promise<RecentClients[]> {
    const listed = await Promise.all(Object.values(RECENT_CLIENTS).map((set) => this.#nft.readLarge(set)));
    const latestFirst = withPorts(listed.flat()).sort((a, b) => b.expires - a.expires);
    return [...groupBy(latestFirst, ({ protocol, first }) => portKey(protocol, first)).values()].map((ofPort) => ({
      protocol: ofPort[0].protocol,
      port: ofPort[0].first,
      clients: ofPort.slice(0, CLIENTS_PER_PORT).map(({ key }) => String(key[2])),
    }));
  }
}

/** Where refused flows outlive the table. It asks the kernel, since another agent may have closed the ports. */
export async function closedDatagramPorts(nft: Nft): Promise<Ports[]> {
  return withPorts(await nft.readLarge(CLOSED)).filter(({ protocol }) => protocol !== 'tcp');
}

/** For a set whose key starts with protocol and port. */
function withPorts(elements: readonly ListedElement[]): (ListedElement & Ports)[] {
  return elements.flatMap((element) => {
    const protocol = protocolOf(element.key[0]);
    return protocol ? [{ ...element, ...onePort(protocol, Number(element.key[1])) }] : [];
  });
}
