// HAProxy outside the cluster, kept current by `poolport published --watch`. There is no Service and no kube-proxy.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { podObject, poolportPath, Sandbox, useSandbox } from '../support/index.ts';
import { expectAnswers, PUBLISH, seenAs } from '../support/traffic.ts';

const OVER_TCP = { families: ['IPv4'], protocols: ['tcp'], count: 30 };

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const [big, small, balancer] = await Promise.all([
  sandbox.addNode('big'),
  sandbox.addNode('small'),
  sandbox.addClient('balancer'),
]);
await Promise.all([big.agent.start(), small.agent.start()]);

async function addReplica(node, name, app = 'web') {
  const pod = await node.addPod(name);
  const ports = [{ name: 'http', containerPort: 8080 }];
  const object = podObject(pod, { labels: { app }, annotations: { [PUBLISH]: 'http' }, ports });
  await cluster.apply(object);
  return { name, pod, object };
}

/** A kubeconfig that can list and watch the pods of one namespace, and nothing else. */
async function readOnlyKubeconfig() {
  const metadata = { name: 'balancer', namespace: 'default' };
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  await cluster.apply(
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    { apiVersion, kind: 'Role', metadata, rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['list', 'watch'] }] },
    {
      apiVersion,
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'balancer' },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
  );
  const token = await cluster.token('default', 'balancer');
  const mayList = async () => (await cluster.api.as(token).request('GET', '/api/v1/namespaces/default/pods')).status;
  await expect.poll(mayList).toBe(200);
  return cluster.writeKubeconfig('balancer', token);
}

async function startBalancer() {
  const files = ['haproxy.cfg', 'web.cfg', 'haproxy.pid', 'haproxy.sock'];
  const [main, backend, pidFile, socket] = files.map((name) => join(sandbox.dir, name));
  const config = `
    global
      maxconn 200
      stats socket ${socket} level admin expose-fd listeners
    defaults
      mode tcp
      balance roundrobin
      timeout connect 5s
      timeout client 30s
      timeout server 30s
    frontend site
      bind :80
      default_backend web\n`;
  writeFileSync(main, config);
  // This returns once the new process has the file and the old one's sockets. A reload by signal returns at once,
  // and HAProxy drops a signal that arrives while it is still reloading.
  const takeOver = `$(test -e ${pidFile} && echo -x ${socket} -sf $(cat ${pidFile}))`;
  const reload = `haproxy -D -p ${pidFile} -f ${main} -f ${backend} ${takeOver}`;
  balancer.start([
    ...[process.execPath, poolportPath(), 'published', '--kubeconfig', await readOnlyKubeconfig()],
    ...['--selector', 'app=web', '--port', 'http', '-o', 'haproxy', '--backend', 'web'],
    ...['--watch', '--file', backend, '--reload', reload],
  ]);
}

const expectTrafficOn = (replicas) =>
  expectAnswers(
    client,
    balancer,
    80,
    replicas.map(({ name }) => name),
    OVER_TCP,
  );

test('five replicas on two nodes all get traffic, and scaling loses no connection', async () => {
  const replicas = await Promise.all([big, big, big, small, small].map((node, n) => addReplica(node, `web-${n}`)));
  await addReplica(big, 'unrelated', 'mail');
  await startBalancer();
  await expectTrafficOn(replicas);
  expect(await seenAs(client, balancer, 80, OVER_TCP)).toEqual([balancer.ip]);
  const monitor = await client.monitor(balancer.ip, 80);

  replicas.push(await addReplica(small, 'web-5'), await addReplica(big, 'web-6'));
  await expectTrafficOn(replicas);

  // As kubelet does it: a terminating pod serves on for its grace period, and then goes.
  const leaving = replicas.splice(1, 4);
  for (const { object } of leaving) await cluster.api.delete(object, 300);
  await expectTrafficOn(replicas);
  for (const { pod, object } of leaving) await Promise.all([pod.remove(), cluster.delete(object)]);
  await monitor.sample(50);
  await expectTrafficOn(replicas);

  expect((await monitor.stop()).filter((answer) => !answer.startsWith('web-'))).toEqual([]);
});
