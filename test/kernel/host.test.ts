// What the agent learns from the host, without any change in the cluster.
import { afterEach, expect, test } from 'vitest';
import { diagnose } from '../support/commands.ts';
import { Sandbox, service, tcpAndUdp, useSandbox } from '../support/index.ts';
import { shim } from '../support/shim.ts';
import { answers, expectAnswers } from '../support/traffic.ts';

const sandbox = await useSandbox(Sandbox.withManifests());
const { client, cluster } = sandbox;
const node = await sandbox.addNode('edge', { pool: 'foo' });
const pod = await node.addPod('web');
const backup = await sandbox.addLink(node, 'wwan0');
await cluster.expose(service('web', { ports: tcpAndUdp(30080) }), [pod]);

const findings = () => diagnose(node, ['--manifests', cluster.path, '--serve', 'all']);
afterEach(() => node.agent.stop());

test("when DHCP changes the node's address, forwarded ports follow and doctor names the mismatch", async () => {
  await node.agent.start({ flags: ['--serve', 'all'] });
  await expectAnswers(client, node, 30080, 'web');
  expect(await findings()).toEqual([]);

  const leased = { addresses: { IPv4: '192.0.2.77', IPv6: node.ip6.replace(/:\w+$/, ':77') } };
  const move = (from, to) =>
    node.configure([
      `address delete ${from.addresses.IPv4}/24 dev eth0`,
      `address delete ${from.addresses.IPv6}/64 dev eth0`,
      `address add ${to.addresses.IPv4}/24 dev eth0`,
      `address add ${to.addresses.IPv6}/64 dev eth0 nodad`,
    ]);
  await move(node, leased);
  await expectAnswers(client, leased, 30080, 'web');
  expect(await answers(client, { addresses: node.secondary }, 30080)).toEqual(['refused']);
  expect(await answers(backup.client, backup, 30080)).toEqual(['refused']);
  expect(await findings()).toEqual([
    expect.stringMatching(`^warning pool: the Node object lists ${node.ip}, .* forwards on 192.0.2.77 instead`),
    expect.stringMatching(`^warning pool: the Node object lists ${node.ip6}, .* forwards on ${leased.addresses.IPv6}`),
  ]);

  // A new agent never saw the old address on any link.
  await node.agent.stop();
  await node.nft('delete table inet poolport');
  await node.agent.launch();
  await expectAnswers(client, leased, 30080, 'web');

  await move(leased, node);
  await expectAnswers(client, node, 30080, 'web');
  await expect.poll(() => findings()).toEqual([]);
});

test('without iproute2 the agent says so once, and still forwards', async () => {
  const ip = shim(sandbox, 'ip');
  await node.agent.start({ flags: ['--serve', 'all'], pathPrefix: ip.pathPrefix });
  ip.behave('fail');
  await node.configure(['link add extra type bridge']);
  const warnings = () => node.agent.logs.filter(({ msg }) => msg.includes('iproute2'));
  await expect.poll(warnings).toHaveLength(1);
  expect(await answers(client, node, 30080)).toEqual(['web']);
});
