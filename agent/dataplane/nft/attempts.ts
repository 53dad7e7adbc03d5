import { type Protocol, portKey } from '../../model/ports.ts';
import { ATTEMPTS, PORT_ATTEMPTS, protocolOf } from '../render/schema.ts';
import type { Nft } from './nft.ts';

export type AttemptListener = (by: keyof typeof ATTEMPTS, protocol: Protocol, count: number) => void;

/** Connection attempts on closed ports, from the kernel's counters, which start again with every new table. */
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
      for (const { key, packets } of (await this.#nft.read(ATTEMPTS[by])) ?? []) {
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
    const counts = new Map<number, number>();
    for (const { key, packets } of (await this.#nft.read(PORT_ATTEMPTS)) ?? []) {
      const protocol = protocolOf(key[0]);
      if (protocol !== undefined) counts.set(portKey(protocol, Number(key[1])), packets);
    }
    return counts;
  }
}
