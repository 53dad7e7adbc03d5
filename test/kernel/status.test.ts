import { expect, onTestFinished, test } from 'vitest';
import { Sandbox, service, useSandbox } from '../support/index.ts';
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

test('status does not list backends that nft has refused', async () => {
  await cluster.expose(web, [old]);
  await expect.poll(() => client.ask(node.ip, 30080)).toBe('old');

  nft.behave('fail');
  onTestFinished(() => nft.behave('work'));
  const before = await failures();
  await cluster.expose(web, [next]);
  await expect.poll(failures).toBeGreaterThan(before + 1);
  expect(await client.ask(node.ip, 30080)).toBe('old');
  expect(await backends()).toEqual([`${old.ip}:8080`, `[${old.ip6}]:8080`]);

  nft.behave('work');
  await expect.poll(() => client.ask(node.ip, 30080)).toBe('next');
  expect(await backends()).toEqual([`${next.ip}:8080`, `[${next.ip6}]:8080`]);
});
