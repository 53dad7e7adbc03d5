/** The shipped image and manifest on two real kubelets. The tests are one story, and run in order. */
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { beforeEach, expect, test } from 'vitest';
import { parse } from 'yaml';
import { AGENT_NAMESPACE, LISTEN, nodeObject } from '../support/index.ts';
import { AGENT_IMAGE } from './images.ts';
import { startRealCluster } from './real-cluster.ts';

const { sandbox, kubectl, addRealNode } = await startRealCluster();
const { client, cluster } = sandbox;
const [hangzhou, shanghai] = await Promise.all([
  addRealNode('with-portmap', { pool: 'hangzhou', kubeProxy: 'iptables', portmap: true }),
  addRealNode('without-portmap', { pool: 'shanghai', kubeProxy: 'nftables', portmap: false }),
]);

const soon = (read) => expect.poll(read, { timeout: 90_000, interval: 200 });
const pods = (namespace = 'default') => cluster.api.list(`/api/v1/namespaces/${namespace}/pods`);
const podNamed = async (name) => (await pods()).find(({ metadata }) => metadata.name === name);
const isReady = ({ metadata, status }) => !metadata.deletionTimestamp && status.containerStatuses?.[0].ready;
const readyAgents = async () => (await pods(AGENT_NAMESPACE)).filter(isReady);
const hasTable = async (node) => (await node.nft('list tables')).includes('inet poolport');
const example = (name, namespace = 'default') => {
  const object = parse(readFileSync(`daemonset/examples/${name}.yaml`, 'utf8'));
  return { ...object, metadata: { ...object.metadata, namespace } };
};

async function onAgent(node, ...command) {
  const { metadata } = (await readyAgents()).find(({ spec }) => spec.nodeName === node.name);
  return kubectl('exec', '--namespace', AGENT_NAMESPACE, metadata.name, '--', ...command);
}

/** Swaps an example's nginx for a server that the sandbox's probes understand. The agent's image has Node in it. */
function echoing(spec, port) {
  const server = `net.createServer((socket) => {
    const echo = { server: os.hostname(), client: socket.remoteAddress?.replace('::ffff:', '') };
    socket.on('data', () => socket.write(JSON.stringify(echo) + '\\n')).on('error', () => {});
  }).listen(${port})`;
  const containers = [{ ...spec.containers[0], image: AGENT_IMAGE, command: ['node', '--eval', server] }];
  return { ...spec, containers, terminationGracePeriodSeconds: 1 };
}

beforeEach(({ onTestFailed }) => {
  onTestFailed(async () => {
    console.error(await kubectl('get', 'pods,events', '--all-namespaces', '--output=wide'));
    const agents = ['--namespace', AGENT_NAMESPACE, '--selector=app.kubernetes.io/name=poolport'];
    console.error(await kubectl('logs', ...agents, '--prefix', '--ignore-errors'));
  });
});

test('before poolport, a NodePort answers in every pool and a hostPort needs portmap', async () => {
  await soon(() => kubectl('get', 'serviceaccounts', '--output=name')).toContain('default');
  const panel = example('host-port');
  const spec = echoing(panel.spec, 80);
  const web = echoing({ containers: [{ name: 'web' }], nodeName: hangzhou.name }, 8080);
  await cluster.apply(
    example('listen'),
    { ...panel, metadata: { name: 'web', namespace: 'default', labels: { app: 'web' } }, spec: web },
    [hangzhou, shanghai].map(({ name }) => ({
      ...panel,
      metadata: { ...panel.metadata, name: `panel-${name}` },
      spec: { ...spec, nodeName: name },
    })),
  );

  await soon(() => client.ask(hangzhou.ip, 30080)).toBe('web');
  await soon(() => client.ask(shanghai.ip, 30080)).toBe('web');
  await soon(() => client.ask(hangzhou.ip, 8088)).toBe('panel-with-portmap');
  await soon(async () => (await podNamed('panel-without-portmap')).status.phase).toBe('Running');
  const { podIP } = (await podNamed('panel-without-portmap')).status;
  await soon(() => shanghai.ask(podIP, 80)).toBe('panel-without-portmap');
  expect(await client.ask(shanghai.ip, 8088)).toBe('refused');
});

test('one command installs an agent on every node, with NET_ADMIN and nothing else', async () => {
  await kubectl('apply', '--filename=daemonset/poolport.yaml');
  await soon(readyAgents).toHaveLength(2);

  const status = await onAgent(shanghai, 'cat', '/proc/1/status');
  expect(status).toMatch(/^CapEff:\s+0+1000$/m);
  expect(status).toMatch(/^Seccomp:\s+2$/m);
  for (const path of ['/etc/written', '/var/lib/cni/results/written']) {
    await expect(onAgent(shanghai, 'touch', path)).rejects.toThrow('Read-only file system');
  }
  expect(await onAgent(shanghai, 'nft', '--version')).toContain('v1.0.6');
});

test('the API server finds no type error in the admission policies', async () => {
  const policies = () => cluster.api.list('/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies');
  await soon(async () => (await policies()).map(({ status }) => status.typeChecking)).toEqual([{}, {}]);
});

test('a NodePort follows its listen rule, and the ClusterIP works in a closed pool', async () => {
  const web = await cluster.api.get(example('listen'));
  expect(await client.ask(hangzhou.ip, 30080)).toBe('web');
  expect(await client.ask(shanghai.ip, 30080)).toBe('refused');
  expect(await shanghai.ask(web.spec.clusterIP, 80)).toBe('web');

  await cluster.annotate(web, { [LISTEN]: '-hangzhou, *' });
  await soon(() => client.ask(hangzhou.ip, 30080)).toBe('refused');
  await soon(() => client.ask(shanghai.ip, 30080)).toBe('web');

  await cluster.apply(example('listen'));
  await soon(() => client.ask(hangzhou.ip, 30080)).toBe('web');
  await soon(() => client.ask(shanghai.ip, 30080)).toBe('refused');
});

test('an operator can ask the agent why, and the doctor finds the node healthy', async () => {
  expect(await onAgent(shanghai, 'poolport', 'explain', '30080')).toMatch(/closed[\s\S]*shanghai/);
  expect(await onAgent(shanghai, 'poolport', 'status')).toContain('default/web');
  // A problem would make it exit 1.
  for (const node of [hangzhou, shanghai]) expect(await onAgent(node, 'poolport', 'doctor')).toContain('nft');
});

test('the boot unit’s command, with its one capability, loads what the agent saved', async () => {
  const [, command] = readFileSync('daemonset/systemd/poolport-boot.service', 'utf8').match(/^ExecStart=(.*)$/m);
  const asAtBoot = ['unshare', '--net', 'setpriv', '--bounding-set=-all,+net_admin', 'sh', '-c'];
  await soon(() => shanghai.enter(...asAtBoot, `${command} && nft list ruleset`)).toContain('30080');
});

test('a hostPort now works with and without portmap, and keeps the client’s address', async () => {
  for (const node of [hangzhou, shanghai]) {
    const server = `panel-${node.name}`;
    await soon(() => client.probe(node.ip, 8088)).toMatchObject({ server, client: client.ip });
    await soon(() => client.probe(node.ip6, 8088)).toMatchObject({ server, client: client.ip6 });
  }
});

test('each replica reads its own published port through the downward API', async () => {
  const game = example('publish');
  game.spec.template.spec = echoing(game.spec.template.spec, 80);
  await cluster.apply(game);
  const replicas = async () => (await pods()).filter((pod) => pod.metadata.labels?.app === 'game' && isReady(pod));
  await soon(replicas).toHaveLength(3);

  for (const { metadata } of await replicas()) {
    const read = () => kubectl('exec', metadata.name, '--', 'cat', '/etc/poolport/published');
    await soon(read).not.toBe('');
    const published = JSON.parse(await read());
    expect(published).toMatchObject([{ name: 'http', containerPort: 80 }]);
    const [{ hostIP, hostPort }] = published;
    await soon(() => client.probe(hostIP, hostPort)).toMatchObject({ server: metadata.name, client: client.ip });
  }
});

test('offline, a hostPort follows its pod to a new address that only the CNI cache knows', async () => {
  const name = 'panel-without-portmap';
  const { podIP } = (await podNamed(name)).status;
  const cache = shanghai.path('var/lib/cni/results');
  const { containerId } = readdirSync(cache)
    .map((file) => JSON.parse(readFileSync(`${cache}/${file}`, 'utf8')))
    .find(({ cniArgs }) => cniArgs.some(([key, value]) => key === 'K8S_POD_NAME' && value === name));

  const heal = await cluster.partition(shanghai, 'reject');
  try {
    // kubelet replaces a dead sandbox, and the new one gets the next address.
    await shanghai.enter('ctr', '--namespace=k8s.io', 'tasks', 'kill', '--signal=KILL', containerId);
    await soon(() => shanghai.ask(podIP, 80, { timeoutMs: 500 })).not.toBe(name);
    await soon(() => client.ask(shanghai.ip, 8088, { timeoutMs: 500 })).toBe(name);
    expect((await podNamed(name)).status.podIP).toBe(podIP);
  } finally {
    await heal();
  }
});

test('a rolling update gives no wrong answer, cuts no flow, and does not wait for offline nodes', async () => {
  const allocatable = { pods: '10', cpu: '1', memory: '1Gi' };
  const offline = ['a', 'b', 'c'].map((site) => ({ ...nodeObject(`offline-${site}`), status: { allocatable } }));
  await cluster.apply(offline);
  await soon(async () => (await pods(AGENT_NAMESPACE)).filter(({ spec }) => spec.nodeName)).toHaveLength(5);
  await soon(readyAgents).toHaveLength(2);
  const oldAgents = (await readyAgents()).map(({ metadata }) => metadata.uid);
  const newAgents = async () => (await readyAgents()).filter(({ metadata }) => !oldAgents.includes(metadata.uid));
  const patient = { timeoutMs: 10_000, intervalMs: 10 };
  const flow = await client.hold(shanghai.ip, 8088, patient);
  expect(await flow.ask()).toBe('panel-without-portmap');
  const monitors = await Promise.all([
    client.monitor(hangzhou.ip, 30080, patient),
    client.monitor(shanghai.ip, 30080, patient),
    client.monitor(shanghai.ip, 8088, patient),
  ]);

  await kubectl('rollout', 'restart', 'daemonset/poolport', '--namespace', AGENT_NAMESPACE);
  await soon(newAgents).toHaveLength(2);
  await Promise.all(monitors.map((monitor) => monitor.sample(50)));

  const answers = await Promise.all(monitors.map((monitor) => monitor.stop()));
  expect(answers).toEqual([['web'], ['refused'], ['panel-without-portmap']]);
  expect(await flow.ask()).toBe('panel-without-portmap');

  await cluster.delete(offline);
  // Kubernetes would take a minute to collect these, and count them against the next rollout until then.
  for (const { metadata, spec } of await pods(AGENT_NAMESPACE)) {
    if (spec.nodeName?.startsWith('offline')) await cluster.delete({ apiVersion: 'v1', kind: 'Pod', metadata });
  }
});

test('uninstalling by way of off leaves the nodes as they were', async () => {
  const nodes = [hangzhou, shanghai];
  const leftovers = async (node) => [await hasTable(node), existsSync(node.path('var/lib/poolport/boot.nft'))];
  for (const node of nodes) expect(await leftovers(node)).toEqual([true, true]);

  await kubectl('set', 'env', 'daemonset/poolport', '--namespace', AGENT_NAMESPACE, 'POOLPORT_MODE=off');
  await kubectl('rollout', 'status', 'daemonset/poolport', '--namespace', AGENT_NAMESPACE);
  await kubectl('delete', '--filename=daemonset/poolport.yaml', '--wait=false');
  await soon(async () => (await pods(AGENT_NAMESPACE)).filter(({ status }) => status.phase === 'Running')).toEqual([]);

  for (const node of nodes) expect(await leftovers(node)).toEqual([false, false]);
  expect(await client.ask(shanghai.ip, 30080)).toBe('web');
  expect(await client.ask(shanghai.ip, 8088)).toBe('refused');
  expect(await client.ask(hangzhou.ip, 8088)).toBe('panel-with-portmap');
});
