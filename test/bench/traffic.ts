// The cost of poolport to a port that kube-proxy serves, open or limited: a node with the agent against its twin without.
import { readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DELETE_TABLE } from '../../agent/dataplane/render/transaction.ts';
import { portPolicy } from '../support/index.ts';
import { duel, LOADS } from './duel.ts';
import { nodePortService, SUBJECTS } from './fleet.ts';
import { progress } from './results.ts';

const FIRST_PORT = 20001;
/** For the work that follows the agent's first sync, such as its snapshot. */
const SETTLE_MS = 1500;
const ENTRIES = 200;

const VARIANTS = {
  [SUBJECTS.beside]: (fleet, node) => fleet.startAgent([], node),
  'poolport, limited by source': (fleet, node) => startLimited(fleet, node, {}),
  'poolport, limited by source and link': (fleet, node) => startLimited(fleet, node, { interfaces: ['eth*'] }),
  // Shows the method's own error.
  'no agent on either node': () => {},
};

/** Each entry allows the measured ports and some others to a network of its own. Only the last names the client. */
async function startLimited(fleet, node, links) {
  const { ports, client, sandbox } = fleet;
  const step = Math.ceil(ports.length / ENTRIES);
  const allow = Array.from({ length: ENTRIES }, (_, index) => ({
    namespaces: ['default'],
    ports: [`${FIRST_PORT}-${FIRST_PORT + 1}/tcp`, `${ports[0] + index * step}-${ports[0] + (index + 2) * step}/tcp`],
    from: [index < ENTRIES - 1 ? `10.${index}.0.0/16` : client.ip],
    ...links,
  }));
  const policy = portPolicy('traffic', { allow });
  await sandbox.cluster.apply(policy);
  await fleet.startAgent([], node);
  // The table stays, and an agent that does nothing costs no packet anything.
  await node.agent.stop();
  await sandbox.cluster.delete(policy);
  if (!(await node.nft('list table inet poolport')).includes(client.ip)) throw new Error('the policy limits no port');
}

export async function traffic(fleet, record, { rounds }) {
  const twin = await fleet.sandbox.addNode('twin', { pool: 'foo' });
  const sides = [await addSide(fleet, fleet.node, FIRST_PORT), await addSide(fleet, twin, FIRST_PORT + 1)];
  // An empty set would be cheaper to search than a real one.
  await fleet.listen(fleet.marker, 'bar');
  for (const { node } of sides) await fleet.startKubeProxy(node);

  const duels = [];
  for (let round = 1; round <= rounds; round++) {
    progress(`  round ${round} of ${rounds}`);
    for (const [subject, install] of Object.entries(VARIANTS)) {
      // Each node has the agent once, so that any difference between the two cancels out.
      for (const pair of [sides, sides.toReversed()]) {
        const [{ node }] = pair;
        await install(fleet, node);
        await sleep(SETTLE_MS);
        for (const load of LOADS) duels.push({ round, subject, load, ...(await duel(fleet, load, pair)) });
        await node.agent.stop();
        await node.nft(DELETE_TABLE);
        for (const file of readdirSync(node.agent.stateDir)) rmSync(join(node.agent.stateDir, file));
      }
    }
  }
  for (const load of LOADS) {
    const ofLoad = duels.filter((one) => one.load === load);
    record(load.name, SUBJECTS.kubeProxy, load.unit, ...ofLoad.map(({ rates }) => rates[1]));
    for (const subject of Object.keys(VARIANTS)) {
      const shares = sharesByRound(ofLoad.filter((one) => one.subject === subject));
      record(`${load.name}, share of the twin's`, subject, '%', ...shares);
    }
  }

  await fleet.listen(fleet.marker, 'foo');
  await Promise.all(sides.flatMap(({ pod, service }) => [pod.remove(), fleet.api.delete(service)]));
  await fleet.sandbox.removeNode(twin);
}

async function addSide(fleet, node, port) {
  const pod = await node.addPod('load', { ports: [] });
  // Otherwise a source port soon meets its own TIME_WAIT, and the stalls drown what is measured.
  for (const host of [fleet.client, pod]) await host.sysctl('net.ipv4.tcp_max_tw_buckets=0');
  const service = nodePortService(`load-${port}`, port, { ports: [{ nodePort: port, targetPort: port }] });
  await fleet.create(service, [pod]);
  return { node, pod, port, service };
}

/** The geometric mean of each round's two duels. */
function sharesByRound(duels) {
  const products = new Map();
  for (const { round, ratio } of duels) products.set(round, (products.get(round) ?? 1) * ratio);
  return [...products.values()].map((product) => 100 * Math.sqrt(product));
}
