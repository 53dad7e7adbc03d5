// A differential test: generated Services must look the same through kube-proxy as through `--serve all`.
//
// The two nodes are mirror images. What is generated for a pod on one holds for its twin on the other, and answers
// name pods by where they are from the node that was asked.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { endpointSlices, FAMILIES, podObject, Sandbox, service, useSandbox } from '../support/index.ts';
import { addCrowd, distinct, expectAnswers, times } from '../support/traffic.ts';

const SEED = Number(process.env.PARITY_SEED ?? 1);
const SERVICES = 16;
const ROUNDS = 3;
const CONNECTIONS = 24;
const ZONE = 'topology.kubernetes.io/zone';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const [reference, subject, far] = await Promise.all([
  sandbox.addNode('reference', { kubeProxy: 'nftables' }),
  sandbox.addNode('subject', { labels: { [ZONE]: 'east' } }),
  sandbox.addNode('far', { labels: { [ZONE]: 'west' } }),
]);
// kube-proxy 1.34 can miss a zone that its Node has when it starts.
await cluster.label(reference.object, { [ZONE]: 'east' });
const addPods = (name, ...nodes) =>
  Promise.all(nodes.map((node) => node.addPod(`${node.name}-${name}`, { ports: [8080, 8081, 8082] })));
const places = {
  a: await addPods('a', reference, subject),
  b: await addPods('b', reference, subject),
  far: await addPods('c', far),
};
await cluster.apply([...places.a, ...places.b].map((pod) => podObject(pod)));
const crowd = await addCrowd(sandbox);
await subject.agent.start({ flags: ['--serve', 'all'] });

const CONDITIONS = {
  ready: {},
  unstated: { ready: undefined, serving: undefined, terminating: undefined },
  starting: { ready: false, serving: false },
  terminating: { ready: false, serving: true, terminating: true },
  terminated: { ready: false, serving: false, terminating: true },
};

const oneOf = fc.constantFrom;
const backend = fc.option(
  fc.record({
    condition: oneOf('ready', 'ready', 'ready', 'terminating', ...Object.keys(CONDITIONS)),
    namedPort: oneOf(8081, 8082),
    repeated: fc.boolean(),
    hinted: oneOf(true, true, true, true, false),
  }),
  { freq: 3 },
);
const shape = fc.record({
  ports: fc.uniqueArray(
    fc.record({ protocol: oneOf('TCP', 'UDP'), offset: oneOf(0, 1), targetPort: oneOf(8080, 'named') }),
    { minLength: 1, maxLength: 2, selector: ({ protocol, offset }) => protocol + offset },
  ),
  ipFamilies: oneOf(['IPv4'], ['IPv6'], FAMILIES, FAMILIES),
  externalTrafficPolicy: oneOf('Cluster', 'Local'),
  internalTrafficPolicy: oneOf('Cluster', 'Cluster', 'Local'),
  sessionAffinity: oneOf('None', 'None', 'ClientIP'),
  hints: oneOf('none', 'none', 'zone', 'node'),
  backends: fc.record({ a: backend, b: backend, far: backend }),
});

function objectsFor({ ports, hints, backends, ...spec }, index) {
  const ipFamilyPolicy = spec.ipFamilies.length > 1 ? 'RequireDualStack' : 'SingleStack';
  const object = service(`generated-${index}`, {
    spec: { ...spec, ipFamilyPolicy },
    ports: ports.map(({ protocol, offset, targetPort }) => ({
      name: `${protocol.toLowerCase()}-${offset}`,
      protocol,
      port: 80 + offset,
      nodePort: 30000 + 2 * index + offset,
      targetPort,
    })),
  });
  const hintsFor = ({ node }) => ({
    forZones: [{ name: node === far ? 'west' : 'east' }],
    forNodes: hints === 'node' ? [{ name: node.name }] : undefined,
  });
  const slices = Object.entries(backends).flatMap(([place, backend]) => {
    const endpoints = (backend ? places[place] : []).map((pod) => ({
      pod,
      conditions: CONDITIONS[backend.condition],
      fields: hints !== 'none' && backend.hinted ? { hints: hintsFor(pod) } : {},
    }));
    const namedPorts = { named: backend?.namedPort ?? 8081 };
    return [
      ...endpointSlices(object, endpoints, { name: `generated-${index}-${place}`, namedPorts }),
      ...(backend?.repeated ? endpointSlices(object, endpoints, { name: `again-${index}-${place}`, namedPorts }) : []),
    ];
  });
  return { object, slices: slices.filter(({ addressType }) => spec.ipFamilies.includes(addressType)) };
}

let nextSource = 0;

/** What new connections to one port meet, from one side: each backend with the address it sees, or the refusal. */
async function observe(node, side, family, { protocol, nodePort }, sticky) {
  const from = { outside: client, node, pod: places.a.find((pod) => pod.node === node) }[side];
  async function connect(sourceAddress) {
    // kube-proxy refuses by ICMP, which a TCP client may heed only when it repeats its SYN, a second later.
    const options = { protocol: protocol.toLowerCase(), sourceAddress, timeoutMs: 1800 };
    const echo = await from.probe(node.addresses[family], nodePort, options);
    if (echo.outcome !== 'answered') return echo.outcome;
    const server = echo.server.replace(node.name, 'own').replace(/reference|subject/, 'twin');
    return `${server}:${echo.serverPort} sees ${echo.client === sourceAddress ? 'the client' : 'the node'}`;
  }
  const source = () => (side === 'outside' ? crowd(nextSource++, family) : from.addresses[family]);
  const sources = times(CONNECTIONS, source);
  if (!sticky) return distinct(await Promise.all(sources.map(connect)));

  // With one address, which backend it gets is chance.
  const firsts = await Promise.all(distinct(sources).map(connect));
  const seconds = await Promise.all(distinct(sources).map(connect));
  const met = side === 'outside' ? firsts : firsts.map((text) => text.replace(/.* sees .*/, 'a backend'));
  return [...distinct(met), firsts.join() === seconds.join() ? 'stays' : 'moves'];
}

async function compare(object, side, family, port, about) {
  const sticky = object.spec.sessionAffinity === 'ClientIP';
  let agreed = [];
  // Chance can hide a backend from one node's sample, but a real difference never goes away.
  const samplesAgree = async () => {
    const [expected, actual] = await Promise.all(
      [reference, subject].map((node) => observe(node, side, family, port, sticky)),
    );
    agreed = expected;
    return expected.join() === actual.join() || { 'kube-proxy': expected, poolport: actual };
  };
  const message = `PARITY_SEED=${SEED}, from ${side} over ${family} to ${port.name} of ${JSON.stringify(about)}`;
  await expect.poll(samplesAgree, { message }).toBe(true);
  return agreed;
}

/** Watches deliver in order: once both nodes serve this Service, they know all that came before. */
async function untilBothCaughtUp(round) {
  const nodePort = 31000 + round;
  await cluster.expose(service(`marker-${round}`, { ports: [{ nodePort }] }), places.far);
  for (const node of [reference, subject]) await expectAnswers(client, node, nodePort, 'far-c', { protocols: ['tcp'] });
}

const shapes = fc.sample(shape, { seed: SEED, numRuns: SERVICES * ROUNDS, unbiased: true });
let applied = [];

/** Replaces the Services of the round before, on the same node ports. Returns the answers that it met. */
async function compareRound(round) {
  const seen = new Set();
  const generated = shapes.slice(round * SERVICES, (round + 1) * SERVICES);
  const built = generated.map(objectsFor);
  await cluster.delete(applied);
  await Promise.all(built.map(({ object, slices }) => cluster.apply(object, slices)));
  applied = built.flatMap(({ object, slices }) => [object, ...slices]);
  await untilBothCaughtUp(round);

  // Dropped connections only wait, so a few Services are compared side by side.
  const queue = built.entries();
  async function compareNext() {
    for (const [index, { object }] of queue) {
      const comparisons = ['outside', 'node', 'pod'].flatMap((side) =>
        FAMILIES.flatMap((family) =>
          object.spec.ports.map((port) => compare(object, side, family, port, generated[index])),
        ),
      );
      for (const answer of (await Promise.all(comparisons)).flat()) seen.add(answer);
    }
  }
  await Promise.all(times(4, compareNext));
  return [...seen];
}

test('generated Services behave as with kube-proxy, and meet every kind of answer', { timeout: 360_000 }, async () => {
  const seen = [];
  for (let round = 0; round < ROUNDS; round++) seen.push(...(await compareRound(round)));

  for (const kind of ['refused', 'timeout', 'stays', 'sees the client', 'sees the node', 'own', 'twin', 'far']) {
    expect(seen.join()).toContain(kind);
  }
});
