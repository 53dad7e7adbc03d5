// Compares two nodes under load. A shared machine's speed swings by a third from one second to the next,
// so the loads take turns many times a second, and each turn is compared with its neighbour.
import { readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../support/index.ts';
import { percentile } from './results.ts';

const TURN_MS = 40;
const TURNS = 50;
/** Only a bound: the loads are stopped sooner. */
const LOAD_SECONDS = 60;
/** Client, node and server share one core, so that all the time spent in a rule comes off the rate. */
const ON_ONE_CORE = ['taskset', '--cpu-list', /Cpus_allowed_list:\s+(\d+)/.exec(proc('self', 'status'))[1]];

function proc(pid, file) {
  return readFileSync(`/proc/${pid}/${file}`, 'utf8');
}

/** Each is counted by the kernel of the pod that serves it. */
export const LOADS = [
  {
    name: 'new connections',
    unit: '/s',
    server(port, dir) {
      const config = `${dir}/haproxy-${port}.cfg`;
      const frontend = ['mode http', 'timeout client 10s', `bind :${port}`, 'http-request return status 200'];
      writeFileSync(config, ['global', 'nbthread 1', 'maxconn 1000', 'frontend web', ...frontend, ''].join('\n'));
      return ['haproxy', '-db', '-f', config];
    },
    client: (ip, port) => ['wrk', '-t1', '-c16', `-d${LOAD_SECONDS}`, '-HConnection: close', `http://${ip}:${port}/`],
    // PassiveOpens.
    count: (pid) => Number(/^Tcp: (?:-?\d+ ){5}(\d+)/m.exec(proc(pid, 'net/snmp'))[1]),
  },
  {
    name: 'bulk throughput',
    unit: 'Gbit/s',
    server: (port) => ['iperf3', '--server', '--port', `${port}`],
    client: (ip, port) => ['iperf3', '--client', ip, '--port', `${port}`, '--time', `${LOAD_SECONDS}`],
    count: (pid) => (Number(/eth0:\s*(\d+)/.exec(proc(pid, 'net/dev'))[1]) * 8) / 1e9,
  },
];

/** Each side is a node, its pod and a NodePort to it. Returns their median rates, and the median of first to second. */
export async function duel({ client, sandbox }, load, sides) {
  const runners = [];
  for (const { node, pod, port } of sides) {
    await node.run('conntrack', '--flush');
    const server = pod.start([...ON_ONE_CORE, ...load.server(port, sandbox.dir)]);
    await server.until('it listens', async () => (await pod.run('ss', '-Hltn', `sport = ${port}`)) !== '');
    const count = () => load.count(server.pid);
    const before = count();
    const sender = client.start([...ON_ONE_CORE, ...load.client(node.ip, port)]);
    await until(`${load.name} through ${node.name}`, () => count() > before + 1);
    sender.signal('SIGSTOP');
    runners.push({ server, sender, count, rates: [] });
  }
  for (let turn = 0; turn < TURNS; turn++) {
    for (const runner of runners) runner.rates.push(await takeTurn(runner));
  }
  await Promise.all(runners.flatMap(({ server, sender }) => [sender.stop(), server.stop()]));
  const [first, second] = runners.map(({ rates }) => rates);
  const ratios = first.map((rate, turn) => rate / second[turn]);
  return { rates: [percentile(first, 50), percentile(second, 50)], ratio: percentile(ratios, 50) };
}

async function takeTurn({ sender, count }) {
  sender.signal('SIGCONT');
  // The caches still hold the other side.
  await sleep(TURN_MS / 4);
  const [before, started] = [count(), performance.now()];
  await sleep(TURN_MS);
  const rate = (1000 * (count() - before)) / (performance.now() - started);
  sender.signal('SIGSTOP');
  return rate;
}
