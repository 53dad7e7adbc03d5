// Random edits, each round under a fault and some under a load too. Afterwards, packets must agree with the model.
//
//   FAULT_ROUNDS=1000 FAULT_SEED=7 FAULT_SCALE=1 npm test -- faults
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { DELETE_TABLE } from '../../agent/dataplane/render/transaction.ts';
import {
  endpointSlices,
  FAMILIES,
  LISTEN,
  POOL_LABEL,
  Sandbox,
  service,
  tcpAndUdp,
  useSandbox,
} from '../support/index.ts';
import { LOADS } from '../support/loads.ts';
import { expectedAnswer } from '../support/model.ts';
import { PROTOCOLS } from '../support/site.ts';

const ROUNDS = Number(process.env.FAULT_ROUNDS ?? 20);
const SEED = Number(process.env.FAULT_SEED ?? 1);
/** Of the loads. At 1 they have the sizes of the benchmark. */
const SCALE = Number(process.env.FAULT_SCALE ?? 0.1);
/** No right answer is silence, so these limits only end a round that has failed. A long run may be starved. */
const [POLL, PROBE_TIMEOUT_MS] = [{ interval: 75, timeout: 240_000 }, 20_000];
const SELECTOR = 'poolport.dev/node-selector';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;

const nodes = await Promise.all(
  [{ mode: 'nftables', pool: 'foo' }, { mode: 'iptables' }, { pool: 'bar' }].map(async ({ mode, pool }) => {
    const host = await sandbox.addNode(mode ?? 'standalone', { pool });
    const node = { host, mode, agent: host.agent, model: { pool, kubeProxy: mode !== undefined } };
    await restartKubeProxy(node);
    return node;
  }),
);
// The pods have a node of their own, which no fault hits.
const backendNode = await sandbox.addNode('backends');
const pods = { red: await backendNode.addPod('red'), blue: await backendNode.addPod('blue') };
const marker = await cluster.expose(service('marker', { ports: [{ nodePort: 32000 }] }), [pods.red]);
const services = Array.from({ length: 6 }, (_, index) => ({
  port: 30000 + index,
  model: { type: 'deleted', backend: 'red' },
}));

/** Each fault strikes, lets the round's edits happen, and ends. Under a `gap`, a closed port may answer for a moment. */
const FAULTS = {
  none: { weight: 8, run: (_, edits) => edits() },
  sigterm: { weight: 8, run: (node, edits) => withoutAgent(node, 'SIGTERM', edits) },
  sigkill: { weight: 8, run: (node, edits) => withoutAgent(node, 'SIGKILL', edits) },
  'sigkill in mid-sync': {
    weight: 8,
    async run({ agent }, edits) {
      await edits(() => agent.stop('SIGKILL'));
      await startAgent(agent);
    },
  },
  pause: {
    weight: 8,
    async run({ agent }, edits) {
      agent.pause();
      await edits();
      agent.resume();
    },
  },
  'silent link': { weight: 8, run: (node, edits) => partitioned(node, 'drop', edits) },
  'reset link': { weight: 8, run: (node, edits) => partitioned(node, 'reject', edits) },
  'lost table': {
    weight: 8,
    gap: true,
    async run({ host }, edits) {
      await host.nft(DELETE_TABLE);
      await edits();
    },
  },
  'offline reboot': {
    weight: 4,
    gap: true,
    run: (node, edits) =>
      partitioned(node, 'reject', async () => {
        await node.host.reboot();
        await Promise.all([restartKubeProxy(node), startAgent(node.agent)]);
        await edits();
      }),
  },
  'API server restart': {
    weight: 1,
    async run(_, edits) {
      await edits(() => cluster.stopApiServer());
      await cluster.startApiServer();
      // Left alone, kube-proxy would back off for up to a minute.
      await Promise.all(nodes.map(restartKubeProxy));
    },
  },
};

async function startAgent(agent, options) {
  const process = await agent.launch(options);
  await process.until('readiness', () => agent.isReady(), POLL.timeout);
}

async function withoutAgent({ agent }, signal, edits) {
  await agent.stop(signal);
  await edits();
  await startAgent(agent);
}

async function partitioned({ host }, how, edits) {
  const heal = await cluster.partition(host, how);
  await edits();
  await heal();
}

async function restartKubeProxy(node) {
  await node.kubeProxy?.stop();
  if (node.mode) node.kubeProxy = await node.host.startKubeProxy(node.mode);
}

function generateRounds() {
  const sometimes = (arbitrary, freq = 3) => fc.option(arbitrary, { nil: undefined, freq });
  const rarely = (arbitrary) => fc.oneof({ arbitrary, weight: 1 }, { arbitrary: fc.constant(undefined), weight: 3 });
  const pool = fc.constantFrom('foo', 'bar', 'baz');
  const tier = fc.constantFrom('gold', 'silver');
  const entry = fc
    .tuple(fc.constantFrom('', '', '-'), fc.oneof(pool, pool, fc.constant('*')))
    .map((parts) => parts.join(''));
  const serviceEdit = fc.record({
    type: fc.constantFrom('NodePort', 'NodePort', 'NodePort', 'LoadBalancer', 'ClusterIP', 'deleted'),
    listen: sometimes(fc.array(entry, { maxLength: 4 }), 6),
    tier: rarely(tier),
    backend: fc.constantFrom(...Object.keys(pods)),
  });
  const nodeEdit = fc.record({
    pool: sometimes(pool, 6),
    tier: sometimes(tier),
    mode: rarely(fc.constantFrom('enforce', 'observe', 'off')),
  });
  const round = fc.record({
    fault: fc.constantFrom(...Object.entries(FAULTS).flatMap(([name, { weight }]) => Array(weight).fill(name))),
    load: rarely(fc.constantFrom(...Object.keys(LOADS))),
    victim: fc.nat(nodes.length - 1),
    serviceEdits: fc.array(fc.tuple(fc.nat(services.length - 1), serviceEdit), { minLength: 1, maxLength: 3 }),
    nodeEdits: fc.array(fc.tuple(fc.nat(nodes.length - 1), nodeEdit), { maxLength: 1 }),
  });
  // Even a short run meets every fault and every load.
  const rounds = fc.sample(round, { seed: SEED, numRuns: ROUNDS, unbiased: true });
  return rounds.map((round, index) => ({
    ...round,
    number: index + 1,
    fault: Object.keys(FAULTS)[index] ?? round.fault,
    load: Object.keys(LOADS)[index] ?? round.load,
  }));
}

async function editService(slot, model) {
  slot.model = model;
  const { type, listen, tier, backend } = model;
  const object = service(`port-${slot.port}`, {
    type,
    ports: tcpAndUdp(type === 'ClusterIP' ? undefined : slot.port),
    annotations: { [LISTEN]: listen?.join(', '), [SELECTOR]: tier && `tier=${tier}` },
  });
  if (type === 'deleted') await cluster.delete(object, endpointSlices(object, []));
  else await cluster.expose(object, [pods[backend]]);
}

async function editNode(node, edit) {
  Object.assign(node.model, edit);
  const { pool = null, tier = null, mode = null } = edit;
  await cluster.label(node.host.object, { [POOL_LABEL]: pool, tier, 'poolport.dev/mode': mode });
}

/** Probes these ports of these nodes over both families and protocols, and describes each answer that is wrong. */
async function disagreements(someNodes, someServices, timeoutMs) {
  const probes = someNodes.flatMap(({ host, model: node }) =>
    someServices.flatMap(({ port, model }) =>
      FAMILIES.flatMap((family) =>
        PROTOCOLS.map(async (protocol) => {
          const [answer, expected] = [
            await client.ask(host.addresses[family], port, { protocol, timeoutMs }),
            expectedAnswer(model, node),
          ];
          const what = `${host.name} ${JSON.stringify(node)}, ${family} ${port}/${protocol} ${JSON.stringify(model)}`;
          return answer === expected ? [] : `${what}: ${answer}, not ${expected}`;
        }),
      ),
    ),
  );
  return (await Promise.all(probes)).flat();
}

/**
 * Waits until every agent has read all edits so far. Agreeing packets alone would not show that: two edits that are
 * both still on their way can cancel out. So a marker follows them, on a port that it gets only once the agent has
 * seen both this round's Service and this round's Node label.
 */
async function untilCaughtUp(round) {
  const port = 8000 + (round % 1000);
  const annotations = { 'poolport.dev/ports': `${port}`, [SELECTOR]: `round=${round}` };
  await cluster.annotate(marker, annotations);
  await Promise.all(nodes.map(({ host }) => cluster.label(host.object, { round: `${round}` })));
  for (const { host, agent, model } of nodes) {
    const mode = model.mode ?? 'enforce';
    const isInMode = async () => (await agent.metrics()).some(({ labels }) => labels.mode === mode);
    const hasMarker = async () => (await client.ask(host.ip, port, { timeoutMs: 500 })) === 'red';
    const check = mode === 'enforce' ? hasMarker : () => isInMode().catch(() => false);
    await agent.process.until(`round ${round} in mode ${mode}`, check, POLL.timeout);
  }
}

async function play({ number, fault, load, victim, serviceEdits, nodeEdits }) {
  const { run, gap } = FAULTS[fault];
  const steadyServices = services.filter((_, index) => !serviceEdits.some(([edited]) => edited === index));
  const steadyNodes = nodes.filter(
    (_, index) => !nodeEdits.some(([edited]) => edited === index) && !(gap && index === victim),
  );
  const expectSteady = async () =>
    expect(await disagreements(steadyNodes, steadyServices, PROBE_TIMEOUT_MS), 'untouched ports').toEqual([]);

  const endLoad = load && (await LOADS[load]({ sandbox, node: nodes[victim].host, pod: pods.red, scale: SCALE }));
  await run(nodes[victim], async (onTheirHeels) => {
    for (const [index, edit] of nodeEdits) await editNode(nodes[index], edit);
    for (const [index, edit] of serviceEdits) await editService(services[index], edit);
    await onTheirHeels?.();
    await expectSteady();
  });
  await expectSteady();

  await untilCaughtUp(number);
  await expect.poll(() => disagreements(nodes, services), POLL).toEqual([]);
  await endLoad?.();
}

test(`${ROUNDS} rounds of edits and faults, seed ${SEED}`, { timeout: 120_000 + ROUNDS * 60_000 }, async () => {
  await Promise.all(
    nodes.map(({ agent, mode }) =>
      startAgent(agent, { flags: ['--audit-interval', '5s', '--serve', mode ? 'requested' : 'all'] }),
    ),
  );
  await untilCaughtUp(0);
  await Promise.all(
    nodes.map(({ agent }) => expect.poll(() => agent.metric('poolport_snapshot_writes_total')).toBeGreaterThan(0)),
  );

  for (const round of generateRounds()) {
    const started = performance.now();
    await play(round).catch((error) => {
      console.error(`Failed with FAULT_SEED=${SEED} in ${JSON.stringify(round)}`);
      throw error;
    });
    const [{ number, fault, load = 'no load' }, ms] = [round, Math.round(performance.now() - started)];
    if (process.env.FAULT_ROUNDS) console.log(`passed round ${number}: ${fault}, ${load}, ${ms} ms`);
  }
});
