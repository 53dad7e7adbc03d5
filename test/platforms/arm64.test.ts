// The built agent on an arm64 kernel, Node and nft. There is no kube-proxy, so it serves the NodePorts itself.
import { expect, test } from 'vitest';
import { LISTEN, portPolicy } from '../support/index.ts';
import { expectAnswers, holdFlows } from '../support/traffic.ts';
import { useGuest } from './guest-site.ts';
import { expectNoFaults, GENTLY } from './jobs.ts';
import { SHOP } from './site.ts';

const site = await useGuest('arm64');
const { client, cluster, node, roamer } = site;

test('the agent forwards, limits and closes a port', async () => {
  await site.install();
  await node.agent.start({ flags: ['--serve', 'all'] });
  for (const from of [client, roamer]) await expectAnswers(from, node, 30080, 'one', GENTLY);
  const flows = await holdFlows(client, node, 30080, 'one');

  await site.add(portPolicy('site', { allow: [{ names: ['shop'], interfaces: ['eth0'] }] }));
  await expectAnswers(roamer, node, 30080, 'refused', GENTLY);
  expect(await flows.ask()).toEqual(['one']);

  await cluster.annotate(SHOP, { [LISTEN]: 'there' });
  await expectAnswers(client, node, 30080, 'refused', GENTLY);
  expect(await flows.ask()).not.toContain('one');
  await expectNoFaults(node.agent);
});
