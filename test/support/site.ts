import { existsSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeEach, expect } from 'vitest';
import { DELETE_TABLE } from '../../agent/dataplane/render/transaction.ts';
import { FAMILIES, LISTEN, service, tcpAndUdp } from './index.ts';

export const KUBE_PROXY_MODES = ['nftables', 'iptables'];
export const PROTOCOLS = ['tcp', 'udp'];

const KUBE_PROXY_FLAGS = [
  '--nodeport-addresses=0.0.0.0/0,::/0',
  // Its periodic sync clears UDP flows too, and would do the agent's work for it.
  '--iptables-sync-period=1h',
];

/**
 * The setting of most stories: two nodes in pool foo, both with kube-proxy. `edge` gets an agent. `control` never
 * does, and so shows that a port which is closed on `edge` would otherwise be open. The pod `web` backs every Service.
 *
 * Call it in a `describe` or at the top of a file. Each test starts with no Service, no agent and no trace of one.
 */
export async function useSite(sandbox, mode = 'nftables', name = mode) {
  const { client, cluster } = sandbox;
  const [edge, control] = await Promise.all(
    ['edge', 'control'].map((role) => sandbox.addNode(`${role}-${name}`, { pool: 'foo' })),
  );
  const [kubeProxy] = await Promise.all([edge, control].map((node) => node.startKubeProxy(mode, KUBE_PROXY_FLAGS)));
  const pod = await control.addPod('web');

  beforeEach(async () => {
    await Promise.all([removeAgent(edge), cluster.clear()]);
    await edge.register('foo');
  });
  afterAll(() => Promise.all([edge.killAll(), control.killAll()]));

  /** The distinct answers on a node's port, over both families and both protocols. */
  async function answers(node, port, options = {}) {
    const probes = FAMILIES.flatMap((family) =>
      PROTOCOLS.map((protocol) => client.ask(node.addresses[family], port, { protocol, ...options })),
    );
    return [...new Set(await Promise.all(probes))].sort().join(' and ');
  }

  /** Applies a Service, and waits until both kube-proxies serve it: its ClusterIPs answer on both nodes. */
  async function expose(object) {
    await cluster.expose(object, [pod]);
    const { clusterIPs, ports } = (await cluster.api.get(object)).spec;
    for (const node of [edge, control]) {
      for (const ip of clusterIPs) await expect.poll(() => node.ask(ip, ports[0].port, { timeoutMs: 100 })).toBe('web');
    }
    return object;
  }

  return {
    edge,
    control,
    pod,
    kubeProxy,
    agent: edge.agent,
    answers,
    expose,
    /** A NodePort Service with this number on TCP and UDP, and this `listen` rule if one is given. */
    exposePort: (port, listen) =>
      expose(
        service(`port-${port}`, {
          ports: tcpAndUdp(port),
          annotations: listen === undefined ? {} : { [LISTEN]: listen },
        }),
      ),
    async expectOpen(port) {
      await expect.poll(() => answers(edge, port), { message: `port ${port} should open` }).toBe('web');
    },
    async expectClosed(port) {
      expect(await answers(control, port), `port ${port} should answer without an agent`).toBe('web');
      await expect.poll(() => answers(edge, port), { message: `port ${port} should close` }).toBe('refused');
    },
  };
}

/** Leaves the node as if it had never run an agent. */
export async function removeAgent(node) {
  await node.agent.stop('SIGKILL');
  await node.nft(DELETE_TABLE);
  for (const name of readdirSync(node.agent.stateDir)) rmSync(join(node.agent.stateDir, name), { recursive: true });
  node.agent.options = {};
}

export async function hasTable(node) {
  return (await node.nft('list tables')).includes('table inet poolport');
}

/** Waits until the state directory has the snapshot and boot.nft of a node on which this port is closed. */
export async function untilSaved(agent, closedPort) {
  const mentionsPort = (name) => {
    const path = join(agent.stateDir, name);
    return existsSync(path) && new RegExp(`\\b${closedPort}\\b`).test(readFileSync(path, 'utf8'));
  };
  await agent.process.until('its saved state', () => ['snapshot.json', 'boot.nft'].every(mentionsPort));
}

/** By the third failure, an agent has had every chance to do something rash. */
export async function untilWatchKeepsFailing(agent, resource) {
  await agent.process.until('its HTTP server', () => agent.isHealthy());
  await expect.poll(() => agent.metric('poolport_watch_errors_total', { resource })).toBeGreaterThan(2);
}

/** Takes one resource out of the shipped ClusterRole. Returns the cure. */
export async function forbid(cluster, resource) {
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'poolport' } };
  const rules = (await cluster.api.get(role)).rules
    .map((rule) => ({ ...rule, resources: rule.resources.filter((name) => name !== resource) }))
    .filter(({ resources }) => resources.length > 0);
  await cluster.api.patch(role, { rules });
  return () => cluster.install();
}

/** The agent's log lines of level warn and above. */
export function complaints(agent) {
  return agent.logs.filter(({ level }) => level >= 40 || ['warn', 'error', 'fatal'].includes(level));
}
