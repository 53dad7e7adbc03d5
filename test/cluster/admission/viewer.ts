/** The ClusterRole for people and pipelines. */
import { expect, test } from 'vitest';
import { poolport } from '../../support/commands.ts';
import { nodeObject, portPolicy, service, until } from '../../support/index.ts';
import { api, cluster } from './setting.ts';

test('poolport-viewer gets an administrator’s answers from the commands, and can only read', async () => {
  const account = { kind: 'ServiceAccount', name: 'auditor', namespace: 'default' };
  await cluster.apply(
    { apiVersion: 'v1', kind: account.kind, metadata: { name: account.name, namespace: account.namespace } },
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'ClusterRoleBinding',
      metadata: { name: 'auditor' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'poolport-viewer' },
      subjects: [account],
    },
    nodeObject('audited', { 'apps.openyurt.io/nodepool': 'audit' }),
    portPolicy('audit', { pools: ['audit'] }),
    service('audited', { ports: [{ nodePort: 30099 }] }),
  );
  const token = await cluster.token(account.namespace, account.name);
  const viewer = api.as(token);
  await until('the binding to apply', async () => (await viewer.request('GET', '/api/v1/nodes')).status === 200);
  const kubeconfigs = [cluster.writeKubeconfig('auditor', token), cluster.kubeconfig];

  for (const [command, answer] of [
    ['plan --pool audit', /30099.*closed/],
    ['explain 30099 --node audited', /closed/],
    ['fleet', /audited.*missing/],
    ['wait --timeout 0s', /audited.*missing/],
  ]) {
    const [asViewer, asAdmin] = await Promise.all(
      kubeconfigs.map((KUBECONFIG) => poolport(command.split(' '), { env: { KUBECONFIG } })),
    );
    expect(asViewer.stdout).toMatch(answer);
    expect([asViewer.stdout, asViewer.stderr]).toEqual([asAdmin.stdout, asAdmin.stderr]);
  }

  const review = { spec: { namespace: 'default' } };
  const { status } = await viewer.send('POST', '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews', review);
  const granted = status.resourceRules.filter(({ resources }) => !resources[0].startsWith('selfsubject'));
  expect(new Set(granted.flatMap(({ verbs }) => verbs))).toEqual(new Set(['get', 'list', 'watch']));
});
