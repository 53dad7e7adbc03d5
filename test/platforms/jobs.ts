/** Each of the agent's jobs, once. test/cluster has the details; this shows that they carry over to a platform. */
import { afterEach, beforeEach, expect, onTestFinished, test } from 'vitest';
import { ECHO_PORT, endpointSlices, FAMILIES, LISTEN, podObject, portPolicy, service } from '../support/index.ts';
import { answers, expectAnswers, holdFlows, PORTS, PUBLISH, PUBLISHED, RANGES, TOPOLOGY } from '../support/traffic.ts';
import { BALANCER, RANGE_PORT, SHOP, STICKY, WEB } from './site.ts';

/** Few probes, with time for an emulated kernel to answer. */
export const GENTLY = { count: 1, timeoutMs: 5000 };
const THOROUGHLY = { ...GENTLY, count: 8 };

/** The caller starts kube-proxy and the agent. */
export function testJobs(site) {
  const { client, cluster, node, one, two, roamer } = site;
  const expectPort = (port, expected, from = client) => expectAnswers(from, node, port, expected, GENTLY);

  beforeEach(() => expectPort(30080, 'one'));
  afterEach(async () => {
    await site.reset();
    await expectNoFaults(node.agent);
  });

  test('a NodePort closes for clients, pods and the node, and its live flows are cut', async () => {
    const flows = await holdFlows(client, node, 30080, 'one');
    expect([await two.ask(node.ip, 30080), await node.ask(node.ip, 30080)]).toEqual(['one', 'one']);

    await cluster.annotate(SHOP, { [LISTEN]: 'there' });

    await expectPort(30080, 'refused');
    await expectPort(30080, 'refused', two);
    expect(await node.ask(node.ip, 30080)).toBe('refused');
    expect(await flows.ask()).not.toContain('one');
  });

  test('a load-balancer IP is limited and then closed, but not for pods', async () => {
    const expectBalancer = (from, expected) => expectAnswers(from, BALANCER, 80, expected, GENTLY);
    const [wired, roaming] = [
      await holdFlows(client, BALANCER, 80, 'one'),
      await holdFlows(roamer, BALANCER, 80, 'one'),
    ];

    await cluster.annotate(SHOP, { 'poolport.dev/allow-from': `${roamer.ip}, ${roamer.ip6}` });
    await expectBalancer(client, 'refused');
    expect(await wired.ask()).not.toContain('one');
    expect(await roaming.ask()).toEqual(['one']);

    await cluster.annotate(SHOP, { [LISTEN]: 'there' });
    await expectBalancer(roamer, 'refused');
    expect(await roaming.ask()).not.toContain('one');
    await expectBalancer(two, 'one');
  });

  test('a Service that is created closed never answers, even while the agent is paused', async () => {
    await node.agent.pause();
    try {
      const late = service('late', { ports: [{ nodePort: 30090 }], annotations: { [LISTEN]: 'there' } });
      await site.add(late, endpointSlices(late, [one]));
      for (const clusterIP of (await cluster.api.get(late)).spec.clusterIPs) {
        await expect.poll(() => two.ask(clusterIP, 80)).toBe('one');
      }

      expect(await answers(client, node, 30090, GENTLY)).toEqual(['refused']);
    } finally {
      await node.agent.resume();
    }
  });

  test('traffic stays in its pool', async () => {
    await expectAnswers(client, node, 30081, ['far', 'two'], THOROUGHLY);

    await cluster.annotate(WEB, { [TOPOLOGY]: 'openyurt.io/nodepool' });

    await expectAnswers(client, node, 30081, 'two', THOROUGHLY);
  });

  test('a requested port spreads clients over its backends, and keeps each on one', async () => {
    await cluster.annotate(WEB, { [PORTS]: 'tcp-80=8001, udp-80=8001' });
    await cluster.annotate(STICKY, { [PORTS]: 'tcp-80=8002, udp-80=8002' });

    await expectAnswers(client, node, 8001, ['far', 'two'], THOROUGHLY);
    await expect.poll(() => answers(client, node, 8002, GENTLY)).not.toContain('refused');
    for (const family of FAMILIES) {
      const oneClient = { ...THOROUGHLY, families: [family], protocols: ['tcp'] };
      expect([['one'], ['two']]).toContainEqual(await answers(client, node, 8002, oneClient));
    }
  });

  test('a range is forwarded, and its flows are cut when it is withdrawn', async () => {
    await cluster.annotate(SHOP, { [RANGES]: '10000-10010/tcp, 10000-10010/udp' });
    await expectPort(RANGE_PORT, 'one');
    const flows = await holdFlows(client, node, RANGE_PORT, 'one');

    await cluster.annotate(SHOP, { [RANGES]: null });

    await expectPort(RANGE_PORT, 'refused');
    expect(await flows.ask()).not.toContain('one');
  });

  test("a hostPort and a published port reach their pods, which see the client's address", async () => {
    const published = podObject(two, { ports: [{ containerPort: ECHO_PORT }], annotations: { [PUBLISH]: '*' } });
    await site.add(podObject(one, { ports: [{ containerPort: ECHO_PORT, hostPort: 8554 }] }), published);
    const announced = async () =>
      JSON.parse((await cluster.api.get(published)).metadata.annotations[PUBLISHED] ?? '[]');

    await expect.poll(announced).toHaveLength(1);

    const [{ hostPort }] = await announced();
    for (const family of FAMILIES) {
      const probe = (port) => client.probe(node.addresses[family], port, GENTLY);
      await expect.poll(() => probe(8554)).toMatchObject({ server: 'one', client: client.addresses[family] });
      expect(await probe(hostPort)).toMatchObject({ server: 'two', client: client.addresses[family] });
    }
  });

  test('a policy limits ports by source and by link, and cuts only the flows that it excludes', async () => {
    const sshd = await node.listen(22, { name: 'sshd', protocol: 'tcp' });
    onTestFinished(() => sshd.close());
    await cluster.annotate(SHOP, { [PORTS]: 'tcp-80=8000, udp-80=8000' });
    await expectPort(8000, 'one');
    const hold = (from) => Promise.all([30080, 8000].map((port) => holdFlows(from, node, port, 'one')));
    const [wired, roaming] = [await hold(client), await hold(roamer)];

    await site.add(portPolicy('site', { allow: [{ names: ['shop'], interfaces: ['eth*'] }] }));

    for (const port of [30080, 8000]) await expectPort(port, 'refused', roamer);
    await expectPort(30081, 'refused');
    for (const flows of roaming) expect(await flows.ask()).not.toContain('one');
    for (const flows of wired) expect(await flows.ask()).toEqual(['one']);

    await site.add(portPolicy('site', { allow: [{ names: ['shop'], from: [roamer.ip, roamer.ip6] }] }));

    for (const port of [30080, 8000]) {
      await expectPort(port, 'refused');
      await expectPort(port, 'one', roamer);
      await expectPort(port, 'one', two);
    }
    for (const flows of wired) expect(await flows.ask()).not.toContain('one');
    expect(await node.ask(node.ip, 30080)).toBe('one');
    expect(await answers(client, node, 22, { ...GENTLY, protocols: ['tcp'] })).toEqual(['sshd']);
  });

  test('the next tier serves while the first fails its health check', async () => {
    await cluster.annotate(WEB, { 'poolport.dev/backends': 'node, pool=there', 'poolport.dev/health-check': 'tcp' });
    await expectAnswers(client, node, 30081, 'two', THOROUGHLY);
    onTestFinished(() => two.run('nft', 'flush ruleset'));

    await two.run(
      'nft',
      `table inet dead { chain in { type filter hook input priority 0; tcp dport ${ECHO_PORT} reject; }; }`,
    );
    await expectAnswers(client, node, 30081, 'far', THOROUGHLY);

    await two.run('nft', 'flush ruleset');
    await expectAnswers(client, node, 30081, 'two', THOROUGHLY);
  });
}

/** Drift would mean that this kernel or nft lists the table differently from how the agent wrote it. */
export async function expectNoFaults(agent) {
  const faults = {
    drift: await agent.metric('poolport_drift_total'),
    syncs: await agent.metric('poolport_syncs_total', { result: 'failure' }),
    sweeps: await agent.metric('poolport_conntrack_sweeps_total', { result: 'failure' }),
  };
  expect(faults).toEqual({ drift: 0, syncs: 0, sweeps: 0 });
}
