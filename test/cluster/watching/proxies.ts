import { execa } from 'execa';
import { describe, expect, onTestFinished, test } from 'vitest';
import { poolport } from '../../support/commands.ts';
import { startHttp1Proxy, startHttpProxy, startSocksProxy } from '../../support/proxies.ts';

import { API, agent, blue, close, cluster, connections, expectAnswer, poolLocal, silence } from './setting.ts';

describe('proxies', () => {
  async function use(starting) {
    const proxy = await starting;
    onTestFinished(proxy.close);
    return proxy;
  }
  const withLogin = (url) => url.replace('//', '//me:p%40ss@');

  test('the agent goes through HTTPS_PROXY, on one connection', async () => {
    const proxy = await use(startHttpProxy('me:p@ss'));
    const web = await cluster.expose(poolLocal('web', 30080), [blue]);
    await agent.start({ env: { HTTPS_PROXY: withLogin(proxy.url), NO_PROXY: '' } });
    await expectAnswer(30080, 'blue');
    await close(web);
    await expectAnswer(30080, 'refused');
    expect([proxy.targets, await connections()]).toEqual([[API], []]);
  });

  test.each([
    ['an HTTP proxy', () => startHttpProxy('me:p@ss'), '', [API]],
    ['a SOCKS proxy', startSocksProxy, '', [API]],
    ['none for a CIDR in NO_PROXY', () => startHttpProxy('me:p@ss'), '.svc,192.0.2.0/24', []],
  ])('a command uses %s, as kubectl does', async (_what, start, NO_PROXY, targets) => {
    const proxy = await use(start());
    const env = { HTTPS_PROXY: withLogin(proxy.url), NO_PROXY, KUBECONFIG: cluster.kubeconfig };
    expect(await poolport(['plan'], { env })).toMatchObject({ exitCode: 0 });
    expect(proxy.targets.splice(0)).toEqual(targets);

    await execa('kubectl', ['get', '--raw', '/livez'], { env });
    expect(proxy.targets).toEqual(targets);
  });

  test.each(['explain service/web', 'policy suggest', 'published', 'fleet', 'wait --timeout 1s'])(
    '%s goes through it too',
    async (command) => {
      const proxy = await use(startHttpProxy('me:p@ss'));
      await cluster.expose(poolLocal('web', 30080), [blue]);
      const env = { https_proxy: withLogin(proxy.url), KUBECONFIG: cluster.kubeconfig };
      const { stderr } = await poolport(command.split(' '), { env });
      expect(proxy.targets, stderr).toEqual([API]);
    },
  );

  test("a proxy's refusal is named", async () => {
    const proxy = await use(startHttpProxy('me:other'));
    const { stderr } = await poolport(['plan'], {
      env: { HTTPS_PROXY: withLogin(proxy.url), KUBECONFIG: cluster.kubeconfig },
    });
    expect(stderr).toMatch(new RegExp(`through the proxy ${new URL(proxy.url).host}: .*407`));
  });

  test('over HTTP/1.1 the watches are long too, and a request with no token notices silence', async () => {
    const proxy = await use(startHttp1Proxy(cluster));
    const web = await cluster.expose(poolLocal('web', 30080), [blue]);
    await agent.start({ flags: ['--api-server', proxy.url, '--watch-timeout', '3s'] });
    await expectAnswer(30080, 'blue');
    await expect.poll(() => proxy.requests.at(-1).url).toBe('/livez');
    expect(proxy.requests.at(-1).headers.authorization).toBeUndefined();

    await silence(await connections(new URL(proxy.url).port));
    await close(web);

    await expectAnswer(30080, 'refused');
  });
});
