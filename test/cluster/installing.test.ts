/** Installing the chart and the manifest on a real API server. */
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { Sandbox, useSandbox } from '../support/index.ts';

const { cluster, dir } = await useSandbox(Sandbox.withControlPlane({ install: false }));
const run = (program, ...args) => execa(program, args, { env: { KUBECONFIG: cluster.kubeconfig, HOME: dir } });

const installed = async () => {
  const kinds = 'daemonsets,clusterroles,validatingadmissionpolicies';
  const { stdout } = await run('kubectl', 'get', kinds, '-A', '-l', 'app.kubernetes.io/name=poolport', '-o', 'name');
  return stdout.split('\n').filter(Boolean);
};
const EVERYTHING = [
  'daemonset.apps/poolport',
  'clusterrole.rbac.authorization.k8s.io/poolport',
  'clusterrole.rbac.authorization.k8s.io/poolport-publish',
  'validatingadmissionpolicy.admissionregistration.k8s.io/poolport-host-ports',
  'validatingadmissionpolicy.admissionregistration.k8s.io/poolport-publish',
];

test('helm installs it, takes the write right away with publishing, and uninstalls it', async () => {
  const release = ['poolport', 'daemonset/chart', '--namespace=elsewhere'];
  await run('helm', 'install', ...release, '--create-namespace');
  expect(await installed()).toEqual(EVERYTHING);

  await run('helm', 'upgrade', ...release, '--set=publish.enabled=false');
  expect(await installed()).toEqual(EVERYTHING.filter((name) => !name.endsWith('publish')));

  await run('helm', 'uninstall', 'poolport', '--namespace=elsewhere');
  expect(await installed()).toEqual([]);
});

test('kubectl apply -f installs it without a warning, and -k then finds nothing to add', async () => {
  const { stderr } = await run('kubectl', 'apply', '-f', 'daemonset/poolport.yaml', '--validate=strict');
  expect(stderr).toBe('');
  expect(await installed()).toEqual(EVERYTHING);

  const { stdout } = await run('kubectl', 'apply', '-k', 'daemonset');
  expect(stdout).toContain('daemonset.apps/poolport unchanged');
  expect(stdout).not.toContain('created');

  await run('kubectl', 'delete', '-f', 'daemonset/poolport.yaml', '--wait=false');
  expect(await installed()).toEqual([]);
});
