// Filters for UDP flows that were refused on ports that now answer. conntrack cannot delete by a range of ports,
// nor by "unanswered": it ignores `--status` when it deletes. So many ports are taken by who sends to them.
import { canonicalCidr, spanOfNetwork, widthOf } from '../../model/addresses.ts';
import { cached, firstIndex } from '../../util/collections.ts';
import type { Flow, FlowFilter } from './conntrack.ts';

/** Of each kind, how many flows are remembered. */
const MAX_BYSTANDERS = 10_000;

/** The UDP flows that end at one address of the node, and are to stay. */
export class Bystanders {
  /** A wide filter may take these, since they hold nothing but their addresses and mark, and can be put back. */
  readonly restorable: Flow[] = [];
  /** The source ports of the others, by client. */
  readonly #ports = new Map<string, Set<number>>();
  readonly #networks = new Map<string, string | undefined>();
  #clients: bigint[] | undefined;
  #others = 0;

  add(flow: Flow): void {
    const plain = flow.unreplied && !flow.dnat && !flow.masqueraded && flow.replyPort === flow.clientPort;
    if (plain && !flow.zoned && this.restorable.length < MAX_BYSTANDERS) this.restorable.push(flow);
    else if (++this.#others <= MAX_BYSTANDERS)
      cached(this.#ports, flow.client, () => new Set<number>()).add(flow.clientPort);
  }

  /** The widest filter for this refused flow that takes only restorable bystanders. Call it after the last `add`. */
  widestFilter({ protocol, address, client, clientPort }: Flow): FlowFilter | undefined {
    const toNode = { protocol, address, backend: address };
    if (this.#others === 0) return toNode;
    if (this.#others > MAX_BYSTANDERS) return undefined;
    const ports = this.#ports.get(client);
    if (ports) return ports.has(clientPort) ? undefined : { ...toNode, client, clientPort };
    return { ...toNode, client: cached(this.#networks, client, () => this.#networkAround(client)) ?? client };
  }

  /** The widest one that holds no bystander's client: one bit longer than what it shares with the nearest. */
  #networkAround(client: string): string | undefined {
    this.#clients ??= Array.from(this.#ports.keys(), (one) => spanOfNetwork(one).first).sort((a, b) => Number(a - b));
    const own = spanOfNetwork(client).first;
    const next = firstIndex(this.#clients, (other) => other > own);
    const nearest = this.#clients.slice(Math.max(0, next - 1), next + 1);
    const differingBits = Math.min(...nearest.map((other) => (other ^ own).toString(2).length));
    return canonicalCidr(`${client}/${widthOf(client) - differingBits + 1}`);
  }
}
