import { MAX_PROBED_PORTS } from '../../model/limits.ts';
import type { ServicePort } from '../../model/objects.ts';
import { quote } from '../../util/text.ts';
import type { Parsed } from './flaws.ts';
import { PortNames, unwrap } from './lists.ts';

/** The TCP ports that are probed. With one, every port follows it. */
export type HealthCheck = readonly ServicePort[];

/** Reads `tcp` or `tcp:PORT`. A malformed value probes nothing. */
export function parseHealthCheck(text: string, ports: readonly ServicePort[]): Parsed<HealthCheck> {
  const tcp = ports.filter(({ protocol }) => protocol === 'tcp');
  const names = new PortNames(tcp, ({ port }) => port);
  const fix = `write "tcp:PORT", where PORT is one of the Service's TCP ports: ${names.valid}`;
  const refuse = (cause: string): Parsed<HealthCheck> => ({
    value: [],
    flaws: [{ severity: 'error', cause: `${cause}, so nothing is probed`, fix }],
  });

  const [whole, name] = /^tcp(?: ?:(.*))?$/i.exec(unwrap(text)) ?? [];
  if (whole === undefined) return refuse(`${quote(text)} is neither "tcp" nor "tcp:PORT"`);
  const value = name === undefined ? tcp : names.find(unwrap(name));
  if (value.length === 0) return refuse(`${quote(text)} names no TCP port of this Service`);
  if (value.length > MAX_PROBED_PORTS) return refuse(`the Service has more than ${MAX_PROBED_PORTS} TCP ports`);
  const unprobed = ports.find((port) => probedPortFor(value, port) === undefined);
  const cause = `port ${unprobed?.port}/${unprobed?.protocol} has no TCP port to follow, so its backends are not checked`;
  return { value, flaws: unprobed ? [{ severity: 'warning', cause, fix }] : [] };
}

/** The TCP port whose health a port, or a range, follows: the only one, else the one with its number. */
export function probedPortFor(check: HealthCheck, port: ServicePort | undefined): ServicePort | undefined {
  return check.length === 1 ? check[0] : check.find((probed) => probed.port === port?.port);
}
