// What the agent asks of the real API server, by which way, and what that costs. The agent forwards every port itself.
import { execa } from 'execa';
import { beforeEach, describe, expect, onTestFinished, test } from 'vitest';
import { poolport } from '../support/commands.ts';
import {
  API_PORT,
  GATEWAY,
  LISTEN,
  namespaceObject,
  nodeObject,
  POOL_LABEL,
  podObject,
  portPolicy,
  Sandbox,
  service,
  useSandbox,
} from '../support/index.ts';
import { startHttp1Proxy, startHttpProxy, startSocksProxy } from '../support/proxies.ts';
import { complaints, forbid, removeAgent, untilSaved } from '../support/site.ts';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const edge = await sandbox.addNode('edge', { pool: 'foo' });
const { agent } = edge;
const [blue, green] = [await edge.addPod('blue'), await edge.addPod('green')];
const API = `${GATEWAY.IPv4}:${API_PORT}`;

beforeEach(async () => {
  await Promise.all([removeAgent(edge), cluster.clear()]);
});

const poolLocal = (name, nodePort, options = {}) =>
  service(name, {
    ports: [{ nodePort }],
    annotations: { 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' },
    ...options,
  });
const expectAnswer = (port, answer) => expect.poll(() => client.ask(edge.ip, port, { timeoutMs: 200 })).toBe(answer);
const close = (web) => cluster.annotate(web, { [LISTEN]: 'bar' });

/** The agent's open connections to this port, with their own ports and the bytes that they have received. */
async function connections(port = API_PORT) {
  const listing = await edge.run('ss', '-HOnti', 'state', 'established', `dport = ${port}`);
  return [...listing.matchAll(/^\d+\s+\d+\s+\S+:(\d+).*bytes_received:(\d+)/gm)].map(([, port, bytes]) => ({
    port: Number(port),
    received: Number(bytes),
  }));
}

/** As when a NAT forgets them. New connections work. */
async function silence(open) {
  const rule = `tcp dport { ${open.map(({ port }) => port)} } drop`;
  await edge.nft(`table ip forgotten { chain input { type filter hook input priority 0; ${rule}; }; }`);
  onTestFinished(() => edge.nft('delete table ip forgotten'));
}

async function serverMetric(name, resource) {
  const { body } = await cluster.api.request('GET', '/metrics');
  const lines = body
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) && line.includes(`resource="${resource}"`));
  return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

test('all watches share one connection, and a silent one is replaced long before they end', async () => {
  const web = await cluster.expose(poolLocal('web', 30080), [blue]);
  // Its watches last 40 s or more.
  await agent.start({ flags: ['--watch-timeout', '3s'] });
  await expectAnswer(30080, 'blue');
  const open = await connections();
  expect(open).toHaveLength(1);
  const lists = await agent.metric('poolport_watch_lists_total');

  await silence(open);
  await close(web);

  await expectAnswer(30080, 'refused');
  expect(await agent.metric('poolport_watch_lists_total')).toBe(lists);
});

test('a start reads no collection from etcd, with a snapshot or without', async () => {
  const elsewhere = { name: 'elsewhere', addresses: { IPv4: '10.244.99.2' }, node: { name: 'other' } };
  await cluster.apply(podObject(elsewhere));
  await cluster.expose(poolLocal('web', 30080), [blue]);
  await cluster.expose(service('shut', { ports: [{ nodePort: 30081 }], annotations: { [LISTEN]: 'bar' } }), [blue]);
  const podsRead = () => serverMetric('apiserver_storage_list_fetched_objects_total', 'pods');
  const before = await podsRead();

  await agent.start();
  await untilSaved(agent, 30081);
  await agent.restart();

  await expect.poll(() => agent.metric('poolport_watch_lists_total', { resource: 'pods' })).toBe(1);
  expect(await podsRead()).toBe(before);
  await cluster.api.list('/api/v1/pods?limit=500&fieldSelector=spec.nodeName=edge');
  expect(await podsRead(), 'a list that does read etcd is counted').toBeGreaterThan(before);
});

test("other Services' endpoints cost no byte, and forwarding more Services disturbs no port", async () => {
  await cluster.apply(namespaceObject('lab'));
  const web = await cluster.expose(poolLocal('web', 30080), [blue]);
  const unrelated = [
    service('plain', { ports: [{ nodePort: 30081 }] }),
    service('web', { namespace: 'lab', ports: [{}] }),
  ];
  for (const other of unrelated) await cluster.expose(other, [blue]);
  await agent.start({ flags: ['--watch-timeout', '10m', '--report', 'off'] });
  await expectAnswer(30080, 'blue');
  const received = async () => (await connections())[0].received;
  const bytesFor = async (work, pod) => {
    const before = await received();
    await work();
    // One watch delivers in order, so this change shows that the others have passed.
    await cluster.expose(web, [pod]);
    await expectAnswer(30080, pod.name);
    return (await received()) - before;
  };
  await bytesFor(() => {}, green);
  const alone = await bytesFor(() => {}, blue);
  const churn = async () => {
    for (const pod of [green, blue, green]) for (const other of unrelated) await cluster.expose(other, [pod]);
  };
  expect(await bytesFor(churn, green)).toBeLessThan(1.5 * alone);

  const monitor = await client.monitor(edge.ip, 30080);
  const more = [30082, 30083, 30084].map((port) => poolLocal(`more-${port}`, port));
  for (const one of more) await cluster.expose(one, [blue]);
  await expectAnswer(30084, 'blue');
  await cluster.delete(more);
  await expectAnswer(30084, 'refused');
  expect(await monitor.stop()).toEqual(['green']);
});

test("a tier's pattern finds its pools' Nodes, those of a new pool too", async () => {
  const far = (name, pool) => nodeObject(name, { [POOL_LABEL]: pool });
  const nodes = [far('in-store', 'store-1'), far('in-dc', 'dc-1')];
  await cluster.apply(nodes);
  onTestFinished(() => cluster.delete(nodes));
  const on = (pod, name) => ({ pod, fields: { nodeName: name } });
  const web = service('web', { ports: [{ nodePort: 30080 }], annotations: { 'poolport.dev/backends': 'pool=dc-*' } });
  await cluster.expose(web, [on(blue, 'in-dc'), on(green, 'in-store')]);
  await agent.start();
  await expectAnswer(30080, 'blue');

  await cluster.apply(far('in-dc', 'store-1'), far('in-store', 'dc-2'));

  await expectAnswer(30080, 'green');
});

test('after etcd is restored 400 revisions back, a closing lands, and what the backup lacks is gone', async () => {
  const web = await cluster.expose(poolLocal('web', 30080), [blue]);
  await agent.renewCredentials();
  const restore = await cluster.backUpEtcd();
  const lost = await cluster.expose(poolLocal('lost', 30081), [green]);
  for (let edit = 0; edit < 400; edit++) await cluster.api.patch(lost, { metadata: { labels: { edit: `${edit}` } } });
  await agent.start();
  await Promise.all([expectAnswer(30080, 'blue'), expectAnswer(30081, 'green')]);

  await restore();
  await close(web);

  await Promise.all([expectAnswer(30080, 'refused'), expectAnswer(30081, 'refused')]);
  expect(complaints(agent)).toContainEqual(expect.objectContaining({ msg: expect.stringContaining('gone back') }));
});

describe('PortPolicies', () => {
  const closesAll = portPolicy('nothing', {});
  const crd = {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: 'portpolicies.poolport.dev' },
  };
  const takeAway = {
    right: () => forbid(cluster, 'portpolicies'),
    async CRD() {
      await cluster.api.delete(crd);
      await expect
        .poll(async () => (await cluster.api.request('GET', '/apis/poolport.dev/v1alpha1/portpolicies')).status)
        .toBe(404);
    },
  };

  test.each(Object.keys(takeAway))(
    'without the %s the agent works as before, and picks them up later',
    async (what) => {
      await takeAway[what]();
      onTestFinished(() => cluster.install());
      await cluster.expose(poolLocal('web', 30080), [blue]);
      await agent.start();
      await expectAnswer(30080, 'blue');
      expect([complaints(agent), await agent.metric('poolport_offline')]).toEqual([[], 0]);

      await cluster.install();
      await cluster.apply(closesAll);

      await expectAnswer(30080, 'refused');
    },
  );

  test('one in the snapshot stays in force when the right to read it is lost', async () => {
    await cluster.expose(poolLocal('web', 30080), [blue]);
    await cluster.apply(closesAll);
    await agent.start();
    await untilSaved(agent, 30080);
    await agent.stop();
    onTestFinished(await takeAway.right());
    await edge.reboot();

    await agent.start();

    await expect.poll(() => agent.metric('poolport_watch_up', { resource: 'policies' })).toBe(0);
    await expect.poll(() => agent.metric('poolport_watch_lists_total', { resource: 'services' })).toBe(1);
    expect(await client.ask(edge.ip, 30080)).toBe('refused');
  });
});

describe('proxies', () => {
  async function use(starting) {
    const proxy = await starting;
    onTestFinished(proxy.close);
    return proxy;
  }
  const withLogin = (url) => url.replace('//', '//me:p%40ss@');

  test('the agent goes through HTTPS_PROXY, on one connection', async () => {
    const proxy = await use(startHttpProxy('me:p@ss'));
    const web = await cluster.expose(poolLocal('web', 30080), [blue]);
    await agent.start({ env: { HTTPS_PROXY: withLogin(proxy.url), NO_PROXY: '' } });
    await expectAnswer(30080, 'blue');
    await close(web);
    await expectAnswer(30080, 'refused');
    expect([proxy.targets, await connections()]).toEqual([[API], []]);
  });

  test.each([
    ['an HTTP proxy', () => startHttpProxy('me:p@ss'), '', [API]],
    ['a SOCKS proxy', startSocksProxy, '', [API]],
    ['none for a CIDR in NO_PROXY', () => startHttpProxy('me:p@ss'), '.svc,192.0.2.0/24', []],
  ])('a command uses %s, as kubectl does', async (_what, start, NO_PROXY, targets) => {
    const proxy = await use(start());
    const env = { HTTPS_PROXY: withLogin(proxy.url), NO_PROXY, KUBECONFIG: cluster.kubeconfig };
    expect(await poolport(['plan'], { env })).toMatchObject({ exitCode: 0 });
    expect(proxy.targets.splice(0)).toEqual(targets);

    await execa('kubectl', ['get', '--raw', '/livez'], { env });
    expect(proxy.targets).toEqual(targets);
  });

  test("a proxy's refusal is named", async () => {
    const proxy = await use(startHttpProxy('me:other'));
    const { stderr } = await poolport(['plan'], {
      env: { HTTPS_PROXY: withLogin(proxy.url), KUBECONFIG: cluster.kubeconfig },
    });
    expect(stderr).toMatch(new RegExp(`through the proxy ${new URL(proxy.url).host}: .*407`));
  });

  test('over HTTP/1.1 the watches are long too, and a request with no token notices silence', async () => {
    const proxy = await use(startHttp1Proxy(cluster));
    const web = await cluster.expose(poolLocal('web', 30080), [blue]);
    await agent.start({ flags: ['--api-server', proxy.url, '--watch-timeout', '3s'] });
    await expectAnswer(30080, 'blue');
    await expect.poll(() => proxy.requests.at(-1).url).toBe('/livez');
    expect(proxy.requests.at(-1).headers.authorization).toBeUndefined();

    await silence(await connections(new URL(proxy.url).port));
    await close(web);

    await expectAnswer(30080, 'refused');
  });
});
