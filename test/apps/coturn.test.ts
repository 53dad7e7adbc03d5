// A TURN server behind the Service of a STUNner Gateway. A client outside the cluster talks to a pod that it has no
// route to, through a relay that it allocates over each of the two requested ports.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Sandbox, service, useSandbox } from '../support/index.ts';
import { STUNNER_PORTS } from '../support/traffic.ts';

const MESSAGES = 20;

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const [edge, worker] = await Promise.all([
  sandbox.addNode('edge', { pool: 'foo', kubeProxy: 'nftables' }),
  sandbox.addNode('worker', { pool: 'foo' }),
]);
const [relay, media] = await Promise.all(['relay', 'media'].map((name) => worker.addPod(name, { ports: [] })));
await edge.agent.start();

const turnserver = relay.start([
  'turnserver',
  '-n',
  `--listening-ip=${relay.ip}`,
  `--relay-ip=${relay.ip}`,
  '--lt-cred-mech',
  '--realm=example.com',
  '--user=caller:secret',
  '--no-tls',
  '--no-dtls',
  '--no-cli',
  '--log-file=stdout',
  `--pidfile=${join(sandbox.dir, 'turnserver.pid')}`,
  `--userdb=${join(sandbox.dir, 'turn.db')}`,
]);
const peer = media.start(['turnutils_peer', '-L', media.ip]);
const listensOn = async (pod, flag, port) => (await pod.run('ss', '-ln', flag)).includes(`:${port} `);
await turnserver.until('its ports', async () => (await listensOn(relay, '-t', 3478)) && listensOn(relay, '-u', 3478));
await peer.until('its port', () => listensOn(media, '-u', 3480));

expect(await client.ask(edge.ip, 31479)).toBe('refused');
await cluster.expose(
  service('gateway', {
    type: 'LoadBalancer',
    annotations: { [STUNNER_PORTS]: '{"udp-listener":31478,"tcp-listener":31479}' },
    // Allocated elsewhere, so that only the requests can open the two ports.
    ports: [
      { name: 'udp-listener', protocol: 'UDP', port: 3478, targetPort: 3478, nodePort: 30001 },
      { name: 'tcp-listener', protocol: 'TCP', port: 3478, targetPort: 3478, nodePort: 30002 },
    ],
    spec: { sessionAffinity: 'ClientIP' },
  }),
  [relay],
);
const hasBackend = async () => (await edge.nft('list table inet poolport')).includes(relay.ip);
await edge.agent.process.until('the backend', hasBackend);

test.concurrent.each([
  ['UDP', 31478, []],
  ['TCP', 31479, ['-t']],
])('a call over %s port %i gets every message back from the peer', async (_, port, transport) => {
  const caller = ['-u', 'caller', '-w', 'secret', '-c', '-n', `${MESSAGES}`, '-e', media.ip];
  const report = await client.run('turnutils_uclient', ...transport, ...caller, '-p', `${port}`, edge.ip);
  expect(report).toContain(`tot_send_msgs=${MESSAGES}, tot_recv_msgs=${MESSAGES}`);
});
