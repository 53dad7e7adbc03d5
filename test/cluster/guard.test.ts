// kube-proxy can hear of a Service before the agent does. The guard keeps the port closed in between.
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { ECHO_PORT, LISTEN, portPolicy, Sandbox, UDP, useSandbox } from '../support/index.ts';
import { complaints, forbid, KUBE_PROXY_MODES, untilSaved, useSite } from '../support/site.ts';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;

describe.each(KUBE_PROXY_MODES)('beside kube-proxy in %s mode', async (mode) => {
  const { edge, agent, answers, exposePort, expectOpen, expectClosed } = await useSite(sandbox, mode);

  test('the first Service with a rule never answers, though it is created while the agent is paused', async () => {
    await agent.start();
    const monitors = await Promise.all([client.monitor(edge.ip, 30080), client.monitor(edge.ip6, 30080, UDP)]);

    agent.pause();
    await exposePort(30080, 'bar');
    await expectClosed(30080);
    agent.resume();
    await expect.poll(() => agent.metric('poolport_ports', { state: 'closed' })).toBe(2);

    for (const monitor of monitors) {
      await monitor.sample(10);
      expect(await monitor.stop()).toEqual(['refused']);
    }
    expect(await agent.metric('poolport_closed_port_attempts_total', { by: 'guard' })).toBeGreaterThan(0);
  });

  test('a port that may listen here waits for the agent too, and its first UDP client is not left behind', async () => {
    await agent.start();
    agent.pause();
    await exposePort(30080, 'foo');
    const earlyClient = await client.hold(edge.ip, 30080, UDP);
    await expectClosed(30080);
    expect(await earlyClient.ask()).toBe('refused');

    agent.resume();

    await expectOpen(30080);
    await expect.poll(earlyClient.ask).toBe('web');
  });

  test("a deleted Service's port does not stay open for the next Service that gets it", async () => {
    const first = await exposePort(30080, 'foo');
    await agent.start();
    await cluster.delete(first);
    await expect.poll(() => agent.metric('poolport_ports')).toBe(0);

    agent.pause();
    await exposePort(30080, 'bar');

    await expectClosed(30080);
  });

  test.each([
    { when: 'with --guard-range=off', flags: ['--guard-range', 'off'], pool: 'foo', guarded: false },
    { when: 'outside --guard-range', flags: ['--guard-range', '31000-31999'], pool: 'foo', guarded: false },
    { when: 'in observe mode', flags: ['--mode', 'observe'], pool: 'foo', guarded: false },
    { when: 'on a node in no pool', flags: [], pool: undefined, guarded: false },
    {
      when: 'in no pool with --orphan-nodes=closed',
      flags: ['--orphan-nodes', 'closed'],
      pool: undefined,
      guarded: true,
    },
  ])('$when, an undecided port is guarded: $guarded', async ({ flags, pool, guarded }) => {
    await edge.moveTo(pool);
    await agent.start({ flags });

    agent.pause();
    await exposePort(30080, 'bar');

    expect(await answers(edge, 30080)).toBe(guarded ? 'refused' : 'web');
  });
});

describe('over time', async () => {
  const { edge, pod, agent, answers, exposePort, expectOpen, expectClosed } = await useSite(
    sandbox,
    'nftables',
    'aging',
  );
  const GUARD_SECONDS = 3;
  const flags = ['--guard-timeout', `${GUARD_SECONDS}s`, '--watch-timeout', '1s'];

  test("the guard hides Docker's ports in its range, and no others", async () => {
    await edge.nft(`add table ip docker
      add chain ip docker published { type nat hook prerouting priority -100; }
      add rule ip docker published tcp dport { 8000, 31000 } dnat to ${pod.ip}:${ECHO_PORT}
      add chain ip docker leaving { type nat hook postrouting priority 100; }
      add rule ip docker leaving ct status dnat masquerade`);
    onTestFinished(() => edge.nft('delete table ip docker'));
    expect(await client.ask(edge.ip, 31000)).toBe('web');

    await agent.start();

    expect(await client.ask(edge.ip, 31000)).toBe('refused');
    expect(await client.ask(edge.ip, 8000)).toBe('web');
  });

  test('it lapses once the agent is gone, while decided ports stay closed', async () => {
    await exposePort(30080, 'bar');
    await agent.start({ flags });
    expect(await agent.metric('poolport_guard_active')).toBe(1);

    await agent.stop();
    await exposePort(30081);

    await expectOpen(30081);
    await expectClosed(30080);
  });

  test('it holds for as long as the API server is merely unreachable', async () => {
    await agent.start({ flags });
    await expect.poll(() => existsSync(join(agent.stateDir, 'snapshot.json'))).toBe(true);
    const heal = await cluster.partition(edge, 'reject');
    onTestFinished(heal);
    const monitor = await client.monitor(edge.ip, 30080);

    const web = await exposePort(30080, 'bar');
    await expect.poll(() => agent.metric('poolport_snapshot_age_seconds')).toBeGreaterThan(2 * GUARD_SECONDS);

    expect(await monitor.stop()).toEqual(['refused']);
    await heal();
    await cluster.annotate(web, { [LISTEN]: 'foo' });
    await expectOpen(30080);
  });

  test('under a policy nothing renews it, and it is back when the policy goes', async () => {
    const policy = portPolicy('site', { allow: [] });
    await cluster.apply(policy);
    await exposePort(30080);
    await agent.start({ flags });
    await expect.poll(() => edge.nft('list set inet poolport guard')).not.toContain('elements');

    await cluster.delete(policy);
    await expectOpen(30080);

    expect(await edge.nft('list set inet poolport guard')).toContain('elements');
  });

  /** Each takes something from the agent, and returns the way to give it back. */
  const refusals = {
    403: () => forbid(cluster, 'services'),
    async 401() {
      await agent.stop();
      writeFileSync(join(agent.secretsDir, 'token'), 'expired');
      await agent.start();
      return () => agent.renewCredentials();
    },
  };

  test.each(Object.keys(refusals))('it lapses while the API server answers %s, and then returns', async (status) => {
    await exposePort(30080, 'bar');
    await agent.start({ flags });
    await untilSaved(agent, 30080);

    const restore = await refusals[status]();
    onTestFinished(restore);
    await expect.poll(() => agent.metric('poolport_watch_up', { resource: 'services' })).toBe(0);
    await exposePort(30081, 'bar');

    await expectOpen(30081);
    await expectClosed(30080);
    await expect.poll(() => agent.metric('poolport_guard_active')).toBe(0);
    expect(complaints(agent).map(({ msg }) => msg)).toContainEqual(expect.stringContaining(status));

    await restore();
    await expectClosed(30081);
    await expect.poll(() => agent.metric('poolport_guard_active')).toBe(1);
    agent.pause();
    await exposePort(30082, 'bar');
    expect(await answers(edge, 30082)).toBe('refused');
  });
});
