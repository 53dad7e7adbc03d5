/** What is checked on each older Kubernetes: the chart as Helm installs it, then the agent with the chart's rights. */
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import { poolport } from '../support/commands.ts';
import { AGENT_NAMESPACE, LISTEN, Sandbox, useSandbox } from '../support/index.ts';
import { answers } from '../support/traffic.ts';
import { testJobs } from './jobs.ts';
import { useKubernetes } from './kubernetes-versions.ts';
import { namespaceSite, SHOP } from './site.ts';

export async function testKubernetes(version, kubeProxyMode) {
  await useKubernetes(version);
  const sandbox = await useSandbox(Sandbox.withControlPlane({ install: false }));
  const site = await namespaceSite(sandbox);
  const { client, cluster, node } = site;
  const env = { KUBECONFIG: cluster.kubeconfig, HOME: sandbox.dir };

  describe(`on Kubernetes ${version}`, () => {
    beforeAll(async () => {
      expect((await cluster.api.send('GET', '/version')).gitVersion).toContain(`v${version}.`);
      await execa('helm', ['install', 'poolport', 'daemonset/chart', '-n', AGENT_NAMESPACE, '--create-namespace'], {
        env,
      });
      await execa('kubectl', ['wait', '--for=condition=Established', 'crd', '--all'], { env });
      await site.reset();
      await node.startKubeProxy(kubeProxyMode);
      await node.agent.start();
    });

    testJobs(site);

    test('`poolport wait` returns once the node has reported a closing', async () => {
      await cluster.annotate(SHOP, { [LISTEN]: 'there' });

      expect(await poolport(['wait', '--pool', 'here', '--timeout', '90s'], { env })).toMatchObject({ exitCode: 0 });

      expect(await answers(client, node, 30080)).toEqual(['refused']);
    });
  });
}
