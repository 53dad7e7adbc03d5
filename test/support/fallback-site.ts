// The setting of the tests of tiers and health checks.
//
//   pool store   store-1  agent   pod on-node
//                store-2          pods in-pool, in-pool-2
//   pool cloud   cloud-1          pod in-cloud
//   pool depot   depot-1          pod elsewhere
import { expect, onTestFinished } from 'vitest';
import { Sandbox, service, tcpAndUdp, useSandbox } from './index.ts';
import { expectAnswers, useAgents } from './traffic.ts';

export const BACKENDS = 'poolport.dev/backends';
export const HEALTH_CHECK = 'poolport.dev/health-check';
export const TIERS = { [BACKENDS]: 'node, pool, pool=cloud' };
export const CHECKED = { ...TIERS, [HEALTH_CHECK]: 'tcp' };

export const shop = (port, annotations, spec) => service(`shop-${port}`, { ports: tcpAndUdp(port), annotations, spec });

/** Makes this the pod's only input rule, until the end of the test or until the returned function is called. */
export async function filter(pod, rule) {
  const clear = 'add table inet test; delete table inet test';
  await pod.run('nft', `${clear}; table inet test { chain input { type filter hook input priority 0; ${rule}; }; }`);
  const remove = () => pod.run('nft', clear);
  onTestFinished(remove);
  return remove;
}

/** The pod stays ready as far as Kubernetes knows. UDP still answers, to tell whether clients are sent there. */
export const crash = (pod) => filter(pod, 'tcp dport 8080 reject with tcp reset');

/** `options` are those of store-1. */
export async function useFallbackSite(options = {}) {
  const sandbox = await useSandbox(Sandbox.withControlPlane());
  const { client, cluster } = sandbox;
  const [store, neighbour, cloud, depot] = await Promise.all([
    sandbox.addNode('store-1', { pool: 'store', ...options }),
    sandbox.addNode('store-2', { pool: 'store' }),
    sandbox.addNode('cloud-1', { pool: 'cloud' }),
    sandbox.addNode('depot-1', { pool: 'depot' }),
  ]);
  const [onNode, inPool, inPool2, inCloud, elsewhere] = await Promise.all([
    store.addPod('on-node'),
    neighbour.addPod('in-pool'),
    neighbour.addPod('in-pool-2'),
    cloud.addPod('in-cloud'),
    depot.addPod('elsewhere'),
  ]);
  await useAgents(sandbox, [store]);
  const { agent } = store;
  const status = async () => JSON.parse((await agent.command('status', '-o', 'json')).stdout);
  return {
    client,
    cluster,
    store,
    cloud,
    depot,
    agent,
    pods: { onNode, inPool, inPool2, inCloud, elsewhere },
    status,
    statusOf: async (port) => (await status()).ports.find(({ first }) => first === port),
    expectShop: (port, expected, more) => expectAnswers(client, store, port, expected, { timeoutMs: 500, ...more }),
    expectMetric: (name, value, labels) =>
      expect.poll(() => agent.metric(`poolport_${name}`, labels), { interval: 100 }).toBe(value),
  };
}
