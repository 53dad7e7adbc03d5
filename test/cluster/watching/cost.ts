import { expect, onTestFinished, test } from 'vitest';
import { LISTEN, namespaceObject, nodeObject, POOL_LABEL, podObject, service } from '../../support/index.ts';
import { complaints, untilSaved } from '../../support/site.ts';

import {
  agent,
  blue,
  client,
  close,
  cluster,
  connections,
  edge,
  expectAnswer,
  green,
  poolLocal,
  silence,
} from './setting.ts';

async function serverMetric(name, resource, label = '') {
  const { body } = await cluster.api.request('GET', '/metrics');
  const lines = body
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) && line.includes(`resource="${resource}"`) && line.includes(label));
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

test('a hundred more forwarded Services take two more watches', async () => {
  const watches = () => serverMetric('apiserver_longrunning_requests', 'endpointslices', 'scope="namespace"');
  const services = Array.from({ length: 101 }, (_, index) => poolLocal(`web-${index}`, 30100 + index));
  await cluster.expose(services[0], [blue]);
  await agent.start();
  await expect.poll(watches).toBe(1);

  await Promise.all(services.slice(1).map((one) => cluster.expose(one, [green])));

  await Promise.all(services.map((_, index) => expectAnswer(30100 + index, index === 0 ? 'blue' : 'green')));
  await expect.poll(watches).toBe(3);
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
