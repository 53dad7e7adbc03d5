import type { ServicePort } from '../../model/objects.ts';
import { formatPorts, onePort, parsePort, portKey } from '../../model/ports.ts';
import { quote } from '../../util/text.ts';
import { Flaws, type Parsed } from './flaws.ts';
import { PortNames, splitItems, unwrap } from './lists.ts';

/** A node port that a Service asks for, and the Service port that it leads to. */
export interface PortRequest {
  readonly port: number;
  readonly to: ServicePort;
}

/** Reads `http=80, https=443` and its JSON spellings. A bad entry voids only itself. */
export function parseRequests(text: string, ports: readonly ServicePort[]): Parsed<PortRequest[]> {
  const flaws = new Flaws();
  const names = new PortNames(ports, ({ port }) => port);
  const fix = `write NAME=PORT, where NAME is one of: ${names.valid}`;
  const requests = new Map<number, PortRequest>();

  for (const { text: entry, bare } of splitItems(text, flaws)) {
    const separator = bare.search(/[=:]/);
    const port = parsePort(unwrap(bare.slice(separator + 1)));
    if (port === undefined) {
      flaws.error(`${quote(entry)} does not end with one port from 1 to 65535`, fix);
      continue;
    }
    if (separator < 0 && ports.length !== 1) {
      flaws.error(`${quote(entry)} has no name, which only a Service with one port can leave out`, fix);
      continue;
    }
    const targets = separator < 0 ? ports : names.find(unwrap(bare.slice(0, separator)));
    if (targets.length === 0) flaws.error(`${quote(entry)} names no port of this Service`, fix);
    for (const to of targets) {
      const key = portKey(to.protocol, port);
      const earlier = requests.get(key);
      if (earlier === undefined) requests.set(key, { port, to });
      else if (earlier.to !== to) {
        const taken = formatPorts(onePort(to.protocol, port));
        flaws.error(`${quote(entry)} asks for ${taken}, which an earlier entry has`, 'give each entry its own port');
      }
    }
  }
  return { value: [...requests.values()], flaws: flaws.list };
}
