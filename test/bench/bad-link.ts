// Links that fail: one whose connections fall silent, and a slow, lossy one that drops every ten minutes.
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { execa } from 'execa';
import { API_PORT, Daemon, ECHO_PORT, GATEWAY, monotonicMs, podObject, until } from '../support/index.ts';
import { MARKER_PORT, PATIENCE_MS, POOL_LOCAL_PORT, SUBJECTS } from './fleet.ts';
import { installCounters, meter, usedDuring } from './meters.ts';
import { progress } from './results.ts';

const ONE_WAY_MS = 300;
/** In each direction. */
const LOSS = 0.02;
const CYCLE_MS = 600_000;
const DROP_MS = 40_000;
const RELAY_PORT = 7000;
const HOST_PORT = 8080;

/** From `since()` until the port gives this answer, in seconds. */
async function secondsUntil(answer, client, node, port, since) {
  const monitor = await client.monitor(node.ip, port, { intervalMs: 50, timeoutMs: 200 });
  const start = await since();
  const end = await monitor.waitFor(answer, PATIENCE_MS);
  await monitor.stop();
  return (end - start) / 1000;
}

/**
 * The agent's connection falls silent just after it has heard something, which is the worst moment, and new ones work.
 * The change is to a pod of a node of its own, so that no other agent hears of it.
 */
export async function silentLink(fleet, record, samples) {
  const { sandbox, client, api } = fleet;
  const node = await sandbox.addNode('silent', { pool: 'silent' });
  const pod = podObject(await node.addPod('visitor'), { ports: [{ containerPort: ECHO_PORT, hostPort: HOST_PORT }] });
  await fleet.startAgent([], node);
  await node.nft(`table ip forgotten { set ports { type inet_service; }
    chain input { type filter hook input priority 0; tcp dport @ports drop; }; }`);
  const times = [];
  while (times.length < samples) {
    const adding = times.length % 2 === 0;
    const cut = async () => {
      const open = await node.run('ss', '-Hnt', 'state', 'established', `dport = ${API_PORT}`);
      await node.nft(`add element ip forgotten ports { ${open.match(/(?<=:)\d+(?= +\S+:\d+)/g)} }`);
      const cutAt = monotonicMs();
      await (adding ? api.apply(pod) : api.delete(pod));
      return cutAt;
    };
    times.push(await secondsUntil(adding ? 'visitor' : 'refused', client, node, HOST_PORT, cut));
  }
  record('silent link: until current again', SUBJECTS.beside, 's', ...times);
  await node.agent.stop();
  return () => Promise.all([api.delete(pod), sandbox.removeNode(node)]);
}

/** Carries the node's packets to and from the API server through a tunnel in this process, since not every kernel has netem. */
async function slowLink(node) {
  const link = { down: false, seen: new Set(), forgotten: new Set() };
  const [nodeEnd, serverEnd] = [node.ip, GATEWAY.IPv4].map((address) => ({ address, port: RELAY_PORT + 1 }));
  const relay = createSocket('udp4').on('message', (packet, { address }) => {
    const fromNode = address === node.ip;
    const nodePort = packet.readUInt16BE((packet[0] >> 4 === 4 ? 20 : 40) + (fromNode ? 0 : 2));
    if (link.down || link.forgotten.has(nodePort) || Math.random() < LOSS) return;
    link.seen.add(nodePort);
    const to = fromNode ? serverEnd : nodeEnd;
    setTimeout(() => relay.send(packet, to.port, to.address), ONE_WAY_MS);
  });
  await once(relay.bind(RELAY_PORT).unref(), 'listening');

  const socat = [
    'socat',
    'TUN,tun-name=wan,iff-no-pi,iff-up',
    `UDP4:${GATEWAY.IPv4}:${RELAY_PORT},sourceport=${RELAY_PORT + 1}`,
  ];
  node.start(socat);
  const here = new Daemon('socat', socat);
  const sides = [
    [(...args) => node.run(...args), () => ['dport', API_PORT]],
    [async (...args) => (await execa(args[0], args.slice(1))).stdout, (to) => ['sport', API_PORT, 'to', to]],
  ];
  for (const [run, match] of sides) {
    await until('the tunnel', async () => /wan:.*\bUP\b/.test(await run('ip', 'link')));
    await run('sysctl', '-w', 'net.ipv4.conf.all.rp_filter=0', 'net.ipv4.conf.wan.rp_filter=0');
    for (const [family, address] of [
      ['-4', node.ip],
      ['-6', node.ip6],
    ]) {
      await run('ip', family, 'route', 'add', 'default', 'dev', 'wan', 'table', '100');
      await run('ip', family, 'rule', 'add', 'ipproto', 'tcp', ...match(address).map(String), 'table', '100');
    }
  }
  return {
    /** No connection survives, as when a modem gets a new address. */
    async drop(during) {
      link.down = true;
      link.forgotten = new Set(link.seen);
      await Promise.all([during(), sleep(DROP_MS)]);
      link.down = false;
      return monotonicMs();
    },
    close: () => here.stop(),
  };
}

/** During each drop, one Service that kube-proxy serves gets a new backend, and so does one that the agent forwards. */
export async function badLink(fleet, record, { drops }) {
  const { sandbox, client } = fleet;
  const removeSite = await fleet.addSite();
  const node = await sandbox.addNode('remote', { pool: 'foo' });
  const link = await slowLink(node);
  await installCounters(node);
  const meters = [
    meter(SUBJECTS.kubeProxy, node, await fleet.startKubeProxy(node), 6),
    meter(SUBJECTS.beside, node, await fleet.startAgent([], node)),
  ];
  await fleet.untilWholeAgent(node);
  await sleep(15_000);
  const lists = () => node.agent.metric('poolport_watch_lists_total');
  const listsBefore = await lists();

  const times = [];
  const cycles = async () => {
    while (times.length < drops) {
      const pod = times.length % 2 === 0 ? fleet.green : fleet.blue;
      const cycle = sleep(CYCLE_MS);
      const back = link.drop(() =>
        Promise.all([fleet.marker, fleet.poolLocal].map((one) => fleet.setBackends(one, [pod]))),
      );
      const timeOn = (port) => secondsUntil(pod.name, client, node, port, () => back);
      times.push(await Promise.all([MARKER_PORT, POOL_LOCAL_PORT].map(timeOn)));
      const seconds = times.at(-1).map((time, index) => `${meters[index].subject} ${time.toFixed(1)} s`);
      progress(`  drop ${times.length} of ${drops}: ${seconds.join(', ')}; ${(await lists()) - listsBefore} new lists`);
      await cycle;
    }
  };
  for (const [index, [{ subject, stop }, used]] of (await usedDuring(meters, cycles)).entries()) {
    const perDay = 86_400_000 / (drops * CYCLE_MS);
    record('bad link: bytes', subject, 'MB/day', ((used('received') + used('sent')) * perDay) / 1e6);
    record("bad link: from the link's return until current", subject, 's', ...times.map((pair) => pair[index]));
    stop();
  }
  record('bad link: new lists', SUBJECTS.beside, 'lists', (await lists()) - listsBefore);
  await Promise.all([
    sandbox.removeNode(node),
    link.close(),
    removeSite(),
    fleet.setBackends(fleet.marker, [fleet.blue]),
  ]);
}
