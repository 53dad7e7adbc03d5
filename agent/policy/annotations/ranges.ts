import {
  formatPorts,
  formatSpan,
  overlaps,
  type Ports,
  parseProtocol,
  parseSpan,
  type Span,
} from '../../model/ports.ts';
import { quote } from '../../util/text.ts';
import { Flaws, type Parsed } from './flaws.ts';
import { splitItems } from './lists.ts';

/** Linux's default `ip_local_port_range`. */
const EPHEMERAL: Span = { first: 32768, last: 60999 };

/** Reads `10000-20000/udp, 21100-21110/tcp`. As elsewhere in Kubernetes, the default protocol is TCP. */
export function parseRanges(text: string): Parsed<Ports[]> {
  const flaws = new Flaws();
  const ranges: Ports[] = [];
  for (const { text: entry, bare } of splitItems(text, flaws)) {
    const slash = bare.indexOf('/');
    const span = parseSpan(slash < 0 ? bare : bare.slice(0, slash));
    const protocol = slash < 0 ? 'tcp' : parseProtocol(bare.slice(slash + 1));
    if (span === undefined) {
      flaws.error(`${quote(entry)} is not a rising range within 1-65535`, 'write it as "10000-20000/udp"');
    } else if (protocol === undefined) {
      flaws.error(`${quote(entry)} has an unknown protocol`, 'end it with /tcp, /udp or /sctp');
    } else ranges.push({ protocol, ...span });
  }
  for (const range of ranges.filter((range) => overlaps(range, EPHEMERAL))) {
    flaws.warning(
      `${formatPorts(range)} overlaps the ephemeral ports ${formatSpan(EPHEMERAL)}, which the node's own programs use`,
      'move the range, or list it in net.ipv4.ip_local_reserved_ports',
    );
  }
  return { value: ranges, flaws: flaws.list };
}
