/**
 * Who may use a port under some PortPolicies, worked out from docs/policies.md alone.
 * It imports nothing from the agent, so that the two cannot share a mistake.
 */
import { BlockList, isIPv6 } from 'node:net';

/**
 * `way` is one way in: its `owner` (namespace, name, annotations), the port's `name`, and the `protocol` and
 * `port` that a client dials. `client` has a `source` and the `link` that it arrives on, or is `inside` the node.
 */
export function mayUse(policies, node, way, client) {
  const { pools, allowFrom } = way.owner;
  if (pools && !listMatches(pools, node.pool)) return false;
  if (allowFrom && !client.inside && !inNetworks(allowFrom, client.source)) return false;
  const selecting = policies.filter(
    ({ pools, nodeSelector }) =>
      (!pools || listMatches(pools, node.pool)) &&
      Object.entries(nodeSelector?.matchLabels ?? {}).every(([key, value]) => node.labels[key] === value),
  );
  const entries = selecting.flatMap(({ allow = [] }) => allow);
  return selecting.length === 0 || entries.some((entry) => matchesWay(entry, way) && admits(entry, client));
}

function matchesWay({ namespaces, names, ports }, way) {
  return (
    (!namespaces || listMatches(namespaces, way.owner.namespace)) &&
    (!names || listMatches(names, way.owner.name)) &&
    (!ports || ports.some((item) => matchesPort(`${item}`, way)))
  );
}

function matchesPort(item, { name, protocol, port }) {
  if (!/^\d/.test(item)) return item === name;
  const [numbers, only = protocol] = item.split('/');
  const [first, last = first] = numbers.split('-').map(Number);
  return only === protocol && first <= port && port <= last;
}

function admits({ from, interfaces }, { inside, source, link }) {
  return inside || ((!from || inNetworks(from, source)) && (!interfaces || listMatches(interfaces, link)));
}

function listMatches(patterns, name) {
  const hit = (pattern) => new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(name);
  const excluded = patterns.some((pattern) => pattern.startsWith('-') && hit(pattern.slice(1)));
  return name !== undefined && !excluded && patterns.some((pattern) => !pattern.startsWith('-') && hit(pattern));
}

function inNetworks(networks, source) {
  const family = isIPv6(source) ? 'ipv6' : 'ipv4';
  const list = new BlockList();
  for (const [address, prefix] of networks.map((network) => network.split('/'))) {
    if (isIPv6(address) !== isIPv6(source)) continue;
    if (prefix === undefined) list.addAddress(address, family);
    else list.addSubnet(address, Number(prefix), family);
  }
  return list.check(source, family);
}
