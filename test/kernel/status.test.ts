// What the agent tells on its socket and its HTTP port, when things go wrong too.
import { connect } from 'node:net';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { cells } from '../support/commands.ts';
import { LISTEN, portPolicy, request, Sandbox, service, useSandbox } from '../support/index.ts';
import { shim } from '../support/shim.ts';

const sandbox = await useSandbox(Sandbox.withManifests());
const { client, cluster } = sandbox;
const node = await sandbox.addNode('edge', { pool: 'foo' });
const [old, next] = [await node.addPod('old'), await node.addPod('next')];
const nft = shim(sandbox, 'nft');
const agent = await node.agent.start({ pathPrefix: nft.pathPrefix, flags: ['--serve', 'all'] });

const web = service('web', { ports: [{ name: 'http', nodePort: 30080 }] });
const status = async () => JSON.parse((await agent.command('status', '-o', 'json')).stdout);
const backends = async () => (await status()).ports.find(({ first }) => first === 30080).backends;
const failures = () => agent.metric('poolport_syncs_total', { result: 'failure' });
const readiness = async () => (await request(agent.url('/readyz'))).body.trim();

beforeEach(async () => {
  await cluster.clear();
  await expect.poll(() => agent.metric('poolport_ports')).toBe(0);
  await expect.poll(readiness).toBe('ok');
});

test('while nft fails, status lists the backends that the kernel has, and nothing says that all is well', async () => {
  await cluster.expose(web, [old]);
  await expect.poll(() => client.ask(node.ip, 30080)).toBe('old');

  nft.behave('fail');
  onTestFinished(() => nft.behave('work'));
  const before = await failures();
  await cluster.expose(web, [next]);
  await expect.poll(failures).toBeGreaterThan(before + 1);
  expect(await client.ask(node.ip, 30080)).toBe('old');
  expect(await backends()).toEqual([`${old.ip}:8080`, `[${old.ip6}]:8080`]);
  expect([await readiness(), await agent.metric('poolport_sync_failing')]).toEqual(['the last sync failed', 1]);
  expect((await agent.command('status')).stdout).toMatch(/^Agent .*syncs have been failing/m);
  expect((await agent.command('doctor', '--node-name', node.name)).stdout).toMatch(/^error +agent +syncs have been/m);

  nft.behave('work');
  await expect.poll(() => client.ask(node.ip, 30080)).toBe('next');
  await expect.poll(backends).toEqual([`${next.ip}:8080`, `[${next.ip6}]:8080`]);
});

test('while a sync hangs, scrapes are answered and show the lag, and the agent is not ready', async () => {
  nft.behave('wait');
  onTestFinished(() => nft.behave('work'));
  await cluster.expose(web, [old]);
  await expect.poll(readiness, { interval: 200 }).toMatch(/^a change has waited \d+ s for the kernel$/);
  expect(await agent.metric('poolport_sync_lag_seconds')).toBeGreaterThanOrEqual(2);

  nft.behave('work');
  await expect.poll(readiness).toBe('ok');
  await expect.poll(() => agent.metric('poolport_sync_lag_seconds')).toBe(0);
});

test('a deleted table is repaired during a flood of pipelined requests, on the port and on the socket', async () => {
  await cluster.expose(web, [old]);
  await expect.poll(() => client.ask(node.ip, 30080)).toBe('old');

  let flooding = true;
  onTestFinished(() => {
    flooding = false;
  });
  async function flood(path, where) {
    const requests = `GET ${path} HTTP/1.1\r\nHost: agent\r\n\r\n`.repeat(1500);
    for (let round = 0; flooding && round < 200; round++) {
      const socket = connect(where).on('error', () => {});
      await new Promise((resolve) => socket.resume().on('close', resolve).write(requests));
    }
  }
  for (let index = 0; index < 20; index++) {
    flood('/metrics', { host: node.ip, port: 9744 });
    flood('/status', { path: `${agent.stateDir}/agent.sock` });
  }
  await node.nft('delete table inet poolport');
  await expect.poll(() => client.ask(node.ip, 30080)).toBe('old');
  expect(await agent.metric('poolport_drift_total')).toBeGreaterThan(0);
  expect(await backends()).toHaveLength(2);
});

test('status names each port, its policy, entry, sources and interfaces, and external addresses', async () => {
  const ports = [
    { name: 'mqtt', port: 1883, nodePort: 31883 },
    { name: 'dashboard', port: 18083, nodePort: 31083 },
  ];
  const broker = service('broker', { ports, spec: { externalIPs: ['203.0.113.7'] } });
  const mqtt = { names: ['broker'], ports: ['mqtt'], from: ['192.0.2.0/24'], interfaces: ['eth*'] };
  await cluster.apply(portPolicy('plants', { allow: [{ ports: ['8500/tcp'] }, mqtt] }));
  await cluster.expose(broker, [old]);
  await expect.poll(() => client.ask(node.ip, 31883)).toBe('old');
  await expect.poll(() => agent.metric('poolport_ports_limited')).toBe(2);
  expect(await agent.metric('poolport_ports_closed_by_policy')).toBe(2);
  expect(await agent.metric('poolport_policies')).toBe(1);

  const grants = [{ policy: 'plants', entry: 1, from: mqtt.from, interfaces: mqtt.interfaces }];
  expect(await status()).toMatchObject({
    policies: ['plants'],
    ports: [
      { first: 31083, name: 'dashboard', state: 'closed', policies: ['plants'] },
      { first: 31883, name: 'mqtt', state: 'forwarded', limited: true, grants },
    ],
    external: [
      { first: 1883, hostIP: '203.0.113.7', state: 'open', grants },
      { first: 18083, hostIP: '203.0.113.7', state: 'closed' },
    ],
    passes: [{ first: 8500, protocol: 'tcp', grants: [{ policy: 'plants', entry: 0 }] }],
  });
  const rows = cells((await agent.command('status')).stdout);
  expect(rows.map((row) => row.slice(0, 4))).toEqual(
    expect.arrayContaining([
      ['Policies', 'plants'],
      ['Guard', 'every port, active'],
      ['31883/tcp', 'mqtt', 'forwarded, limited', 'NodePort'],
      ['18083/tcp on 203.0.113.7', 'dashboard', 'closed', 'external IP'],
      ['31883/tcp', 'from 192.0.2.0/24 on eth*, by PortPolicy plants allow[1]'],
      ['8500/tcp (no owner)', 'from anywhere, by PortPolicy plants allow[0]'],
    ]),
  );
});

test('status and explain name the clients that a closed port turned away', async () => {
  await cluster.apply(service('shut', { ports: [{ nodePort: 30085 }], annotations: { [LISTEN]: 'bar' } }));
  await expect.poll(() => agent.metric('poolport_ports', { state: 'closed' })).toBe(1);
  expect([await client.ask(node.ip, 30085), await client.ask(node.ip6, 30085)]).toEqual(['refused', 'refused']);
  const { clients } = (await status()).recentClients.find(({ port }) => port === 30085);
  expect(clients.toSorted()).toEqual([client.ip, client.ip6]);
  expect((await agent.command('explain', '30085/tcp')).stdout).toMatch(new RegExp(`Clients .*${client.ip}`));
});

test("an annotation's control characters reach neither the log nor the terminal raw", async () => {
  const annotations = { [LISTEN]: 'a\u009bb,\u202ec', 'poolport.dev/ports': 'x\u2028y=80' };
  await cluster.apply(service('odd', { ports: [{ nodePort: 30090 }], annotations }));
  await expect.poll(() => agent.logs.map(({ object }) => object)).toContain('Service default/odd');
  const texts = [...agent.process.lines, (await agent.command('status')).stdout];
  expect(texts.filter((text) => /[\u009b\u202e\u2028]/.test(text))).toEqual([]);
});
