import { compareText } from '../util/text.ts';

export const PROTOCOLS = ['tcp', 'udp', 'sctp'] as const;
export type Protocol = (typeof PROTOCOLS)[number];

export const MAX_PORT = 65535;

/** Port numbers, both ends included. */
export interface Span {
  readonly first: number;
  readonly last: number;
}

/** One port, or a range of them, on one protocol. */
export interface Ports extends Span {
  readonly protocol: Protocol;
}

/** A protocol and port packed into one number, as a cheap map key. */
export function portKey(protocol: Protocol, port: number): number {
  return (protocol === 'tcp' ? 0 : protocol === 'udp' ? 0x10000 : 0x20000) | port;
}

export function onePort(protocol: Protocol, port: number): Ports {
  return { protocol, first: port, last: port };
}

export function contains(span: Span, port: number): boolean {
  return span.first <= port && port <= span.last;
}

export function overlaps(a: Span, b: Span): boolean {
  return a.first <= b.last && b.first <= a.last;
}

export function isOn(ports: Ports, protocol: Protocol, port: number): boolean {
  return ports.protocol === protocol && contains(ports, port);
}

export function covers(list: readonly Ports[], protocol: Protocol, port: number): boolean {
  return list.some((ports) => isOn(ports, protocol, port));
}

export function byNumber(a: Ports, b: Ports): number {
  return a.first - b.first || compareText(a.protocol, b.protocol);
}

export function formatSpan({ first, last }: Span): string {
  return first === last ? `${first}` : `${first}-${last}`;
}

export function formatPorts(ports: Ports): string {
  return `${formatSpan(ports)}/${ports.protocol}`;
}

export function parseProtocol(text: string): Protocol | undefined {
  const name = text.trim().toLowerCase();
  return PROTOCOLS.find((protocol) => protocol === name);
}

export function parsePort(text: string): number | undefined {
  const port = /^\d{1,5}$/.test(text) ? Number(text) : 0;
  return port >= 1 && port <= MAX_PORT ? port : undefined;
}

/** Reads `80` or `10000-20000`. Word processors turn the hyphen into a dash, and iptables users type a colon. */
export function parseSpan(text: string): Span | undefined {
  const ends = text.split(/[-–:]/, 3).map((end) => parsePort(end.trim()));
  const first = ends[0];
  const last = ends.at(-1);
  return ends.length <= 2 && first && last && first <= last ? { first, last } : undefined;
}

/** Reads `53/udp` or `100-200/tcp`. Without a protocol it means all three. */
export function parsePorts(text: string): Ports[] | undefined {
  const [numbers = '', name, ...rest] = text.split('/');
  const span = parseSpan(numbers);
  const protocols = PROTOCOLS.filter((protocol) => name === undefined || parseProtocol(name) === protocol);
  if (span === undefined || protocols.length === 0 || rest.length > 0) return undefined;
  return protocols.map((protocol) => ({ protocol, ...span }));
}
