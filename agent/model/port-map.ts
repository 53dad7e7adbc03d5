import { firstIndex } from '../util/collections.ts';
import type { Ports, Protocol, Span } from './ports.ts';

/** Things on disjoint ports and ranges, found by binary search. */
export class PortMap<T extends Ports> {
  readonly #sorted: Readonly<Record<Protocol, T[]>> = { tcp: [], udp: [], sctp: [] };

  constructor(items: readonly T[] = []) {
    for (const item of items.toSorted((a, b) => a.first - b.first)) this.#sorted[item.protocol].push(item);
  }

  /** Its ports must be free. */
  add(item: T): void {
    const list = this.#sorted[item.protocol];
    const place = firstIndex(list, ({ first }) => first > item.first);
    list.splice(place, 0, item);
  }

  at(protocol: Protocol, port: number): T | undefined {
    const list = this.#sorted[protocol];
    const item = list[firstIndex(list, ({ last }) => last >= port)];
    return item !== undefined && item.first <= port ? item : undefined;
  }

  /** In rising order. */
  overlapping(ports: Ports): T[] {
    const list = this.#sorted[ports.protocol];
    return list.slice(
      firstIndex(list, ({ last }) => last >= ports.first),
      firstIndex(list, ({ first }) => first > ports.last),
    );
  }
}

/** The parts of `span` that none of `taken` covers. `taken` is in rising order, and may overlap. */
export function gapsIn(span: Span, taken: readonly Span[]): Span[] {
  const gaps: Span[] = [];
  let next = span.first;
  for (const { first, last } of taken) {
    if (first > next) gaps.push({ first: next, last: first - 1 });
    next = Math.max(next, last + 1);
  }
  if (next <= span.last) gaps.push({ first: next, last: span.last });
  return gaps;
}
