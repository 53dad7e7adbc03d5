import { afterEach, expect } from 'vitest';
import { FAMILIES } from './index.ts';

export const TOPOLOGY = 'openyurt.io/topologyKeys';
export const BACKENDS = 'poolport.dev/backends';
export const ALLOW_FROM = 'poolport.dev/allow-from';
export const PORTS = 'poolport.dev/ports';
export const STUNNER_PORTS = 'stunner.l7mp.io/nodeport';
export const RANGES = 'poolport.dev/port-ranges';
export const PUBLISH = 'poolport.dev/publish';
export const PUBLISHED = 'poolport.dev/published';

export const TCP_ONLY = { protocols: ['tcp'] };
export const UDP_ONLY = { protocols: ['udp'] };

export const distinct = (values) => [...new Set(values)].sort();
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** `count` new connections to a host's port, in each family and protocol. */
export function probes(from, to, port, { count = 8, families = FAMILIES, protocols = ['tcp', 'udp'], ...rest } = {}) {
  const probe = (family, protocol) => from.probe(to.addresses[family], port, { protocol, ...rest });
  return Promise.all(
    families.flatMap((family) => protocols.flatMap((protocol) => times(count, () => probe(family, protocol)))),
  );
}

/** The distinct answers to `probes`, in alphabetical order: `['web-1', 'web-2']`, or `['refused']`. */
export async function answers(from, to, port, options = {}) {
  return distinct((await probes(from, to, port, options)).map(({ server, outcome }) => server ?? outcome));
}

/** Waits until the port gives these answers and no other. */
export function expectAnswers(from, to, port, expected, options = {}) {
  const message = `from ${from.name} to ${to.name ?? to.addresses.IPv4} port ${port}`;
  return expect.poll(() => answers(from, to, port, options), { message }).toEqual([expected].flat().sort());
}

/** The client addresses that the backends see. */
export async function seenAs(from, to, port, options = {}) {
  return distinct((await probes(from, to, port, { count: 1, ...options })).map(({ client }) => client));
}

/** Flows in both families, each of which has been answered by `server`. */
export async function holdFlows(from, to, port, server, protocols = ['tcp', 'udp']) {
  const flows = await Promise.all(
    FAMILIES.flatMap((family) => protocols.map((protocol) => from.hold(to.addresses[family], port, { protocol }))),
  );
  const ask = async () => distinct(await Promise.all(flows.map((flow) => flow.ask())));
  expect(await ask()).toEqual([server]);
  return { ask };
}

const CROWD_CIDRS = { IPv4: '198.18.0.0/24', IPv6: '2001:db8:18::/64' };

/** Lets the sandbox's client speak from 250 addresses in each family, and returns the n-th. Add the nodes first. */
export async function addCrowd({ client, nodes }) {
  await client.sysctl('net.ipv6.ip_nonlocal_bind=1');
  await client.configure(FAMILIES.map((family) => `route add local ${CROWD_CIDRS[family]} dev lo`));
  await Promise.all(nodes.map((node) => node.route(CROWD_CIDRS, client)));
  return (n, family = 'IPv4') => `${family === 'IPv4' ? '198.18.0.' : '2001:db8:18::'}${1 + (n % 250)}`;
}

/** Restarts a node's agent with more flags, until the end of the test. */
export async function restartWith({ agent }, ...flags) {
  await agent.stop();
  await agent.start({ flags: [...(agent.options.flags ?? []), ...flags] });
}

/**
 * Starts an agent on each node, given as `[node, ...flags]`. After every test the Services and pods are deleted, and
 * the agents are running as at first, with no port left.
 */
export async function useAgents({ cluster }, ...agents) {
  const starts = agents.map(([{ agent }, ...flags]) => ({ agent, options: { flags } }));
  await Promise.all(starts.map(({ agent, options }) => agent.start(options)));
  afterEach(async () => {
    await cluster.clear();
    for (const { agent, options } of starts) {
      if (agent.options !== options) await agent.stop();
      if (!agent.running) await agent.start(options);
      await expect.poll(() => agent.metric('poolport_ports')).toBe(0);
    }
  });
}
