// No agent runs here: the annotations are written by hand, as a pod's author could. test/apps has the real round trip.
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeEach, expect, test } from 'vitest';
import { cells, poolport, scratchFolder } from '../support/commands.ts';
import { Daemon, namespaceObject, podObject, poolportPath, Sandbox, useSandbox } from '../support/index.ts';

const { cluster } = await useSandbox(Sandbox.withControlPlane({ install: false }));
const rbac = (kind, fields) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind,
  metadata: { name: 'reader', namespace: 'default' },
  ...fields,
});
await cluster.apply(namespaceObject('other'), {
  apiVersion: 'v1',
  kind: 'ServiceAccount',
  metadata: { name: 'reader', namespace: 'default' },
});
await cluster.apply(
  rbac('Role', { rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['list', 'watch'] }] }),
  rbac('RoleBinding', {
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'reader' },
    subjects: [{ kind: 'ServiceAccount', name: 'reader', namespace: 'default' }],
  }),
);
const reader = cluster.writeKubeconfig('reader', await cluster.token('default', 'reader'));
const WEB = ['published', '--kubeconfig', reader, '--selector', 'app=web', '--port', 'http'];
const HOST = '192.0.2.50';

function replica(name, hostPort, { entry = {}, addresses = { IPv4: HOST }, ...options } = {}) {
  const hostIP = addresses.IPv4 ?? addresses.IPv6;
  const published = [
    { name: 'http', protocol: 'TCP', containerPort: 8080, hostIP, hostPort, ...entry },
    { name: 'admin', protocol: 'TCP', containerPort: 9000, hostIP, hostPort: 65000 },
  ];
  return podObject(
    { name, addresses: { IPv4: '10.244.1.2' }, node: { name: 'edge', addresses } },
    {
      labels: { app: 'web' },
      annotations: { 'poolport.dev/publish': '*', 'poolport.dev/published': JSON.stringify(published) },
      ports: [
        { name: 'http', containerPort: 8080 },
        { name: 'admin', containerPort: 9000 },
      ],
      ...options,
    },
  );
}

const servers = (text) => text.match(/server .*/g) ?? [];

beforeEach(() => cluster.clear());

test('lists the chosen port of the ready pods that match, in each format', async () => {
  const leaving = replica('leaving', 63005);
  await cluster.apply(
    replica('a', 63000),
    replica('b', 63001, { addresses: { IPv6: '2001:db8::50' } }),
    replica('unready', 63002, { status: { conditions: [{ type: 'Ready', status: 'False' }] } }),
    replica('db', 63003, { labels: { app: 'db' } }),
    replica('foreign', 63004, { namespace: 'other' }),
    leaving,
  );
  await cluster.api.delete(leaving, 3600);
  const [table, json, haproxy] = await Promise.all(
    ['table', 'json', 'haproxy'].map((format) => poolport([...WEB, '-o', format])),
  );

  expect(cells(table.stdout)).toEqual([
    ['ADDRESS', 'POD', 'PORT', 'NODE'],
    [`${HOST}:63000`, 'default/a', '8080/tcp http', 'edge'],
    ['[2001:db8::50]:63001', 'default/b', '8080/tcp http', 'edge'],
  ]);
  expect(JSON.parse(json.stdout)[0]).toEqual({
    namespace: 'default',
    pod: 'a',
    node: 'edge',
    name: 'http',
    protocol: 'tcp',
    containerPort: 8080,
    hostIP: HOST,
    hostPort: 63000,
  });
  expect(servers(haproxy.stdout)).toEqual([
    `server default_a ${HOST}:63000 check`,
    'server default_b [2001:db8::50]:63001 check',
  ]);
});

test("a pod's author cannot name another host or one of the node's own ports, nor add configuration", async () => {
  await cluster.apply(
    replica('elsewhere', 63000, { entry: { hostIP: '192.0.2.99' } }),
    replica('ssh', 22),
    replica('extra-line', 63001, { entry: { hostIP: `${HOST}:1\n  server more 192.0.2.99` } }),
    replica('text-port', '63002 backup'),
    replica('odd-name', 63003, { entry: { name: 'http\nlisten more' } }),
  );
  const { stdout } = await poolport([...WEB, '-o', 'haproxy']);
  expect(stdout.split('\n').slice(1)).toEqual(['backend poolport', `    server default_odd-name ${HOST}:63003 check`]);
});

test('ports that share a name get a server each, and a port with two names is found by either', async () => {
  const pod = replica('twin', 63000);
  pod.spec.containers[0].ports = [{ name: 'http', containerPort: 8080 }];
  pod.spec.containers.push({
    name: 'sidecar',
    image: 'sidecar',
    ports: [
      { name: 'http', containerPort: 9000 },
      { name: 'web', containerPort: 8080 },
    ],
  });
  await cluster.apply(pod);
  const serversOf = async (port) => servers((await poolport([...WEB, '-o', 'haproxy', '--port', port])).stdout);
  expect(await serversOf('http')).toEqual([
    `server default_twin_8080 ${HOST}:63000 check`,
    `server default_twin_9000 ${HOST}:65000 check`,
  ]);
  expect(await serversOf('web')).toEqual([`server default_twin ${HOST}:63000 check`]);
});

test('--watch replaces the file and reloads on each change, and retries a reload that fails', async () => {
  const folder = scratchFolder();
  const [file, loaded, broken] = ['web.cfg', 'loaded', 'broken'].map((name) => join(folder, name));
  writeFileSync(file, 'old');
  chmodSync(file, 0o640);
  const reload = `test ! -e ${broken} && cat ${file} >> ${loaded}`;
  const flags = ['-o', 'haproxy', '--watch', '--file', file, '--reload', reload];
  const watch = new Daemon('published', [process.execPath, poolportPath(), ...WEB, ...flags]);
  const reloads = () =>
    (existsSync(loaded) ? readFileSync(loaded, 'utf8').split('backend').slice(1) : []).map(
      (text) => servers(text).length,
    );
  await expect.poll(reloads).toEqual([0]);

  const a = replica('a', 63000);
  await cluster.apply(a);
  await expect.poll(reloads).toEqual([0, 1]);

  await cluster.label(a, { irrelevant: 'change' });
  await cluster.apply(replica('b', 63001));
  await expect.poll(reloads).toEqual([0, 1, 2]);

  writeFileSync(broken, '');
  await cluster.delete(a);
  await expect.poll(() => watch.tail()).toContain('the --reload command ended with status 1');
  rmSync(broken);
  await expect.poll(reloads).toEqual([0, 1, 2, 1]);

  expect(await watch.stop('SIGTERM')).toEqual({ code: 0, signal: null });
  expect(statSync(file).mode & 0o777).toBe(0o640);
  expect(readdirSync(folder).sort()).toEqual(['loaded', 'web.cfg']);
});

test('--watch lets a reload finish when it is told to stop', async () => {
  const [file, finished] = ['web.cfg', 'finished'].map((name) => join(scratchFolder(), name));
  const flags = ['--watch', '--file', file, '--reload', `kill -TERM $PPID; sleep 0.2; touch ${finished}`];

  const watch = new Daemon('published', [process.execPath, poolportPath(), ...WEB, ...flags]);

  expect(await watch.exited).toEqual({ code: 0, signal: null });
  expect(existsSync(finished)).toBe(true);
});

test('--watch never empties the file because it cannot read the pods', async () => {
  const file = join(scratchFolder(), 'web.cfg');
  writeFileSync(file, 'old');
  const flags = [...WEB, '--watch', '--file', file];

  const forbidden = await poolport([...flags, '--namespace', 'other']);
  expect(forbidden).toMatchObject({ exitCode: 1, stderr: expect.stringContaining('forbidden') });

  const away = new Daemon('published', [
    process.execPath,
    poolportPath(),
    ...flags,
    '--api-server',
    'https://127.0.0.1:1',
  ]);
  await expect.poll(() => away.tail()).toContain('the last output stays');
  await away.stop('SIGTERM');
  expect(readFileSync(file, 'utf8')).toBe('old');
});
