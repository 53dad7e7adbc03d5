// Every other test believes what the sandbox tells it. This one checks the sandbox itself, with no agent in it.
import { execa } from 'execa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { FAMILIES, Sandbox, useSandbox } from '../support/index.ts';

const sandbox = await useSandbox(Sandbox.withManifests());
const { client } = sandbox;
const [node, otherNode] = await Promise.all([sandbox.addNode('a'), sandbox.addNode('b')]);
const [pod, otherPod] = await Promise.all([node.addPod('web'), otherNode.addPod('other')]);

test('a test has no way out of its own network', async () => {
  const links = JSON.parse((await execa('ip', ['-json', 'link'])).stdout).map(({ ifname }) => ifname);
  expect(links.sort()).toEqual(['host10', 'host11', 'host200', 'lan', 'lo']);
  expect((await execa('ip', ['route', 'show', 'table', 'all', 'default'])).stdout).toBe('');
});

test.each(FAMILIES)('a second link reaches the node over %s, on any of its addresses', async (family) => {
  const other = await sandbox.addNode(`two-links-${family}`);
  onTestFinished(() => sandbox.removeNode(other));
  const link = await sandbox.addLink(other, 'wwan0');
  await other.listen(7000);

  for (const { addresses } of [link, other]) {
    expect(await link.client.probe(addresses[family], 7000)).toMatchObject({ client: link.client.addresses[family] });
  }
});

describe.each(
  FAMILIES.flatMap((family) => [
    [family, 'tcp'],
    [family, 'udp'],
  ]),
)('%s %s', (family, protocol) => {
  test('a pod says who it is and whom it saw', async () => {
    expect(await otherPod.probe(pod.addresses[family], 8080, { protocol, sourcePort: 20_000 })).toEqual({
      outcome: 'answered',
      server: 'web',
      serverPort: 8080,
      client: otherPod.addresses[family],
      clientPort: 20_000,
    });
  });

  test('probes, flows and monitors tell an answer, a refusal and silence apart', async () => {
    const address = node.addresses[family];
    const server = await node.listen(7000, { protocol });
    const flow = await client.hold(address, 7000, { protocol });
    const monitor = await client.monitor(address, 7000, { protocol });
    expect(await flow.ask()).toBe('a');

    const filter = (verdict) =>
      node.nft(`flush ruleset; add table inet test; add chain inet test in { type filter hook input priority 0; }
        add rule inet test in ${protocol} dport 7000 ${verdict}`);
    await filter(protocol === 'tcp' ? 'reject with tcp reset' : 'reject');
    await monitor.waitFor('refused');
    expect(await monitor.stop()).toEqual(['a', 'refused']);
    expect(await flow.ask()).toBe('refused');

    await filter('drop');
    expect(await client.ask(address, 7000, { protocol, timeoutMs: 100 })).toBe('timeout');

    await Promise.all([node.nft('flush ruleset'), server.close(), flow.close()]);
    expect(await client.ask(address, 7000, { protocol })).toBe('refused');
  });
});
