/**
 * What every platform test starts from: the node under test in pool `here`, with the pods `one` and `two` and a client
 * `roamer` on its link wwan0, and the pod `far` on a node of another pool.
 */
import { ECHO_PORT, EXTERNAL_CIDRS, service, tcpAndUdp } from '../support/index.ts';
import { GuestNode } from './guest/node.ts';

export const RANGE_PORT = 10_005;

/** Where SHOP has its port 80. */
export const BALANCER = { addresses: { IPv4: '203.0.113.2', IPv6: '2001:db8:113::2' } };

export const SHOP = service('shop', {
  type: 'LoadBalancer',
  ports: tcpAndUdp(30080),
  loadBalancerIPs: Object.values(BALANCER.addresses),
});
export const WEB = service('web', { ports: tcpAndUdp(30081) });
export const STICKY = service('sticky', { ports: tcpAndUdp(30082), spec: { sessionAffinity: 'ClientIP' } });

export async function namespaceSite(sandbox) {
  const node = await sandbox.addNode('edge', { pool: 'here' });
  const pods = await Promise.all(['one', 'two'].map((name) => node.addPod(name, { ports: [ECHO_PORT, RANGE_PORT] })));
  const { client: roamer } = await sandbox.addLink(node, 'wwan0');
  return siteOf(sandbox, node, pods, roamer, await addFarPod(sandbox));
}

export async function guestSite(sandbox, name) {
  const far = await addFarPod(sandbox);
  const node = await GuestNode.add(sandbox, name);
  for (const pod of node.pods) await pod.listen([ECHO_PORT, RANGE_PORT]);
  return siteOf(sandbox, node, node.pods, node.roamer, far);
}

async function addFarPod(sandbox) {
  return (await sandbox.addNode('cloud', { pool: 'there' })).addPod('far');
}

async function siteOf({ client, cluster }, node, [one, two], roamer, far) {
  await client.route(EXTERNAL_CIDRS, node);
  const extras = [];
  return {
    ...{ client, cluster, node, one, two, far, roamer },

    /** Applies objects until the next `reset`. */
    async add(...objects) {
      extras.push(...objects.flat());
      await cluster.apply(...objects);
    },

    /** Leaves the three Services, with no annotations. They stay, as each change costs an emulated kube-proxy seconds. */
    async reset() {
      await cluster.delete(extras.splice(0));
      await cluster.expose(SHOP, [one]);
      await cluster.expose(WEB, [two, far]);
      await cluster.expose(STICKY, [one, two]);
    },
  };
}
