import { describe, expect, onTestFinished, test } from 'vitest';
import { startYurthub } from '../../support/yurthub.ts';

import { agent, blue, client, close, cluster, edge, expectAnswer, green, poolLocal } from './setting.ts';

describe('through yurthub', () => {
  async function startBehindYurthub() {
    const hub = await startYurthub(cluster);
    onTestFinished(hub.close);
    const web = await cluster.expose(poolLocal('web', 30080), [blue]);
    await agent.start({ flags: ['--api-server', hub.url, '--watch-timeout', '1s'] });
    await expectAnswer(30080, 'blue');
    return { hub, web };
  }
  const expectOffline = (value) => expect.poll(() => agent.metric('poolport_offline')).toBe(value);

  test('an outage behind it shows, and what happened meanwhile arrives with no new list', async () => {
    const { hub, web } = await startBehindYurthub();
    const lists = await agent.metric('poolport_watch_lists_total');

    hub.goOffline();
    await expectOffline(1);
    await close(web);
    expect(await client.ask(edge.ip, 30080)).toBe('blue');
    hub.goOnline();

    await Promise.all([expectAnswer(30080, 'refused'), expectOffline(0)]);
    expect(await agent.metric('poolport_watch_lists_total')).toBe(lists);
  });

  test("after a reboot, its cache never sends a port to the address's next pod", async () => {
    const { hub, web } = await startBehindYurthub();
    await agent.stop();
    hub.goOffline();
    await cluster.expose(web, [green]);
    await edge.reboot();

    await agent.start();
    const monitor = await client.monitor(edge.ip, 30080, { intervalMs: 2 });
    await expect.poll(() => agent.metric('poolport_watch_lists_total', { resource: 'services' })).toBe(1);
    await expectAnswer(30080, 'refused');
    hub.goOnline();

    await monitor.waitFor('green');
    expect(await monitor.stop()).not.toContain('blue');
  });
});
