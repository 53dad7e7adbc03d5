import { beforeEach, expect, onTestFinished } from 'vitest';
import { API_PORT, GATEWAY, LISTEN, Sandbox, service, useSandbox } from '../../support/index.ts';
import { removeAgent } from '../../support/site.ts';

const sandbox = await useSandbox(Sandbox.withControlPlane());
export const { client, cluster } = sandbox;
export const edge = await sandbox.addNode('edge', { pool: 'foo' });
export const { agent } = edge;
export const [blue, green] = [await edge.addPod('blue'), await edge.addPod('green')];
export const API = `${GATEWAY.IPv4}:${API_PORT}`;

beforeEach(async () => {
  await Promise.all([removeAgent(edge), cluster.clear()]);
});

export const poolLocal = (name, nodePort, options = {}) =>
  service(name, {
    ports: [{ nodePort }],
    annotations: { 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' },
    ...options,
  });
export const expectAnswer = (port, answer) =>
  expect.poll(() => client.ask(edge.ip, port, { timeoutMs: 200 })).toBe(answer);
export const close = (web) => cluster.annotate(web, { [LISTEN]: 'bar' });

/** The agent's open connections to this port, with their own ports and the bytes that they have received. */
export async function connections(port = API_PORT) {
  const listing = await edge.run('ss', '-HOnti', 'state', 'established', `dport = ${port}`);
  return [...listing.matchAll(/^\d+\s+\d+\s+\S+:(\d+).*bytes_received:(\d+)/gm)].map(([, port, bytes]) => ({
    port: Number(port),
    received: Number(bytes),
  }));
}

/** As when a NAT forgets them. New connections work. */
export async function silence(open) {
  const rule = `tcp dport { ${open.map(({ port }) => port)} } drop`;
  await edge.nft(`table ip forgotten { chain input { type filter hook input priority 0; ${rule}; }; }`);
  onTestFinished(() => edge.nft('delete table ip forgotten'));
}
