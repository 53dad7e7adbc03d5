// A three-server ensemble that knows no pod address: client, quorum and election traffic all cross node ports,
// through one Service per server, on nodes without kube-proxy.
import { mkdirSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { endpointSlices, Sandbox, service, useSandbox } from '../support/index.ts';

const CLIENT_PORT = 2181;
// Three JVMs start slowly on a small machine.
const PATIENTLY = { timeout: 90_000, interval: 250 };

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;

// With a hosts file of its own, Java asks no name server.
const hostsFile = join(sandbox.dir, 'hosts');
writeFileSync(hostsFile, '');
const java = (main, ...args) => [
  'java',
  '-XX:TieredStopAtLevel=1',
  '-XX:-UsePerfData',
  `-Djdk.net.hosts.file=${hostsFile}`,
  '-cp',
  '/usr/share/java/zookeeper.jar',
  `org.apache.zookeeper.${main}`,
  ...args,
];

const servers = await Promise.all(
  [1, 2, 3].map(async (id) => {
    const node = await sandbox.addNode(`node-${id}`);
    await node.agent.start({ flags: ['--serve', 'all'] });
    const pod = await node.addPod(`zk-${id}`, { ports: [] });
    const [clientPort, quorum, election] = [32180 + id, 32280 + id, 32380 + id];
    // A server binds the quorum and election ports under which the others know it.
    const ports = [
      { name: 'client', port: CLIENT_PORT, targetPort: CLIENT_PORT, nodePort: clientPort },
      { name: 'quorum', port: 2888, targetPort: quorum, nodePort: quorum },
      { name: 'election', port: 3888, targetPort: election, nodePort: election },
    ];
    const object = await cluster.expose(service(pod.name, { ports }), [pod]);
    return { id, node, pod, object, clientPort, quorum, election };
  }),
);

function start({ id, pod }) {
  const dir = join(sandbox.dir, `zk-${id}`);
  const config = [
    'tickTime=500',
    'initLimit=40',
    'syncLimit=20',
    `dataDir=${dir}`,
    `clientPort=${CLIENT_PORT}`,
    'quorumListenOnAllIPs=true',
    'admin.enableServer=false',
    ...servers.map(({ id, node, quorum, election }) => `server.${id}=${node.ip}:${quorum}:${election}`),
  ];
  mkdirSync(dir, { recursive: true });
  writeFileSync(join(dir, 'myid'), `${id}`);
  writeFileSync(join(dir, 'zoo.cfg'), config.join('\n'));
  pod.start(java('server.quorum.QuorumPeerMain', join(dir, 'zoo.cfg')));
}

// Clients come in through the first node, wherever the server is.
const entrance = servers[0].node.ip;

async function roleOf({ clientPort }) {
  const socket = connect({ host: entrance, port: clientPort, signal: AbortSignal.timeout(5000) });
  socket.write('srvr');
  return (await text(socket).catch(() => '')).match(/^Mode: (\w+)/m)?.[1] ?? 'down';
}

const roles = async (servers) => (await Promise.all(servers.map(roleOf))).sort();

function zkCli({ clientPort }, ...command) {
  return client.run(...java('ZooKeeperMain', '-server', `${entrance}:${clientPort}`, ...command));
}

test('an ensemble forms, loses its leader, and takes it back at a new address', { timeout: 400_000 }, async () => {
  for (const server of servers) start(server);
  await expect.poll(() => roles(servers), PATIENTLY).toEqual(['follower', 'follower', 'leader']);
  const leader = servers[(await Promise.all(servers.map(roleOf))).indexOf('leader')];
  const survivors = servers.filter((server) => server !== leader);
  await zkCli(survivors[0], 'create', '/motto', 'written-before-the-loss');

  await leader.pod.remove();
  await cluster.apply(endpointSlices(leader.object, []));
  await expect.poll(() => roles(survivors), PATIENTLY).toEqual(['follower', 'leader']);
  expect(await zkCli(survivors[1], 'get', '/motto')).toContain('written-before-the-loss');
  await zkCli(survivors[1], 'set', '/motto', 'written-after-the-loss');

  const pod = await survivors[0].node.addPod('zk-replacement', { ports: [] });
  await cluster.apply(endpointSlices(leader.object, [pod]));
  start({ id: leader.id, pod });
  await expect.poll(() => roleOf(leader), PATIENTLY).toBe('follower');
  expect(await zkCli(leader, 'get', '/motto')).toContain('written-after-the-loss');
});
