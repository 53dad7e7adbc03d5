// One agent for each network namespace, whatever its state directory.
import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test } from 'vitest';
import { Sandbox, service, useSandbox } from '../support/index.ts';
import { removeAgent } from '../support/site.ts';

const sandbox = await useSandbox(Sandbox.withManifests());
const { client, cluster } = sandbox;
const edge = await sandbox.addNode('edge', { pool: 'foo' });
await cluster.expose(service('web', { ports: [{ nodePort: 30080 }] }), [await edge.addPod('web')]);
const { agent } = edge;
const REFUSAL = /another poolport agent in this network namespace .*; stop it first/;
const ownStateDir = () => ['--state-dir', mkdtempSync(join(sandbox.dir, 'state-'))];

beforeEach(async () => {
  await removeAgent(edge);
  await agent.start({ flags: ['--serve', 'all'] });
});

test.each(['enforce', 'off'])('a second one in mode %s exits, even while the first is paused', async (mode) => {
  agent.pause();
  const second = await agent.spawn({ flags: [...ownStateDir(), '--http-address', ':9745', '--mode', mode] });

  expect(await second.exited).toMatchObject({ code: 1 });
  expect(second.tail(5)).toMatch(REFUSAL);
  expect(await client.ask(edge.ip, 30080)).toBe('web');
});

test('one that takes a lost table keeps it, and the first exits', async () => {
  agent.pause();
  await edge.nft('delete table inet poolport');
  const second = await agent.spawn({ flags: [...ownStateDir(), '--http-address', ':9745', '--serve', 'all'] });
  onTestFinished(() => second.stop());
  await expect.poll(() => client.ask(edge.ip, 30080)).toBe('web');

  agent.resume();

  expect(await agent.process.exited).toMatchObject({ code: 1 });
  expect(agent.process.tail(5)).toMatch(REFUSAL);
  expect(second.running).toBe(true);
});

test('cleanup leaves the table of a running agent alone', async () => {
  const { exitCode, stderr } = await agent.command('cleanup', ...ownStateDir());

  expect([exitCode, stderr]).toEqual([1, expect.stringMatching(REFUSAL)]);
  expect(await client.ask(edge.ip, 30080)).toBe('web');
});

test("a process without privileges cannot hold the lock by taking a dead agent's socket", async () => {
  const [, name] = / @(poolport-\S+?)@*$/m.exec(await edge.run('cat', '/proc/self/net/unix'));
  await agent.stop('SIGKILL');
  const script = `net.createServer().listen('\\0${name}', () => console.log('listening'))`;
  const squatter = edge.start(['setpriv', '--bounding-set=-all', process.execPath, '--eval', script]);
  onTestFinished(() => squatter.stop());
  await squatter.until('its socket', () => squatter.lines.includes('listening'));

  await agent.start();

  expect(await client.ask(edge.ip, 30080)).toBe('web');
});
