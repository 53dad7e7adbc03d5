// The API server chooses the NodePorts that a manifest leaves out. To plan them, each gets a number that nothing uses.
import type { Service } from '../model/objects.ts';
import { contains, type Span } from '../model/ports.ts';
import { claimsOfService } from '../policy/claims.ts';
import { KUBERNETES_NODE_PORTS } from '../policy/warnings.ts';
import { nodePortsOf } from './gateways.ts';

export interface Numbered {
  readonly services: readonly Service[];
  /** The Service port that each provisional number stands for. */
  readonly provisional: ReadonlyMap<number, number>;
}

export function withProvisionalPorts(services: readonly Service[], reserved: readonly Span[]): Numbered {
  const free = freeNumbers(services, reserved);
  const provisional = new Map<number, number>();
  const numberFor = (port: number): number | undefined => {
    const { value } = free.next();
    if (value !== undefined) provisional.set(value, port);
    return value;
  };
  const numbered = services.map((service) => {
    if (service.noNodePorts || service.ports.every(({ nodePort }) => nodePort)) return service;
    const ports = service.ports.map((port) => ({ ...port, nodePort: port.nodePort ?? numberFor(port.port) }));
    return { ...service, ports };
  });
  return { services: numbered, provisional };
}

/** Numbers inside a requested range come last, since they would show as a clash. */
function* freeNumbers(services: readonly Service[], reserved: readonly Span[]): Generator<number, undefined> {
  const claims = services.map(claimsOfService);
  const taken = new Set(
    claims.flatMap((one) => [...nodePortsOf(one.service), ...one.requests.map(({ port }) => port)]),
  );
  const spans = [...reserved, ...claims.flatMap(({ ranges }) => ranges)];
  for (const inSpan of [false, true]) {
    for (let port = KUBERNETES_NODE_PORTS.last; port > 0; port--) {
      if (!taken.has(port) && spans.some((span) => contains(span, port)) === inSpan) yield port;
    }
  }
}
