// The cost of poolport's rules to an open port that kube-proxy serves.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../agent/demo/until.ts';
import { nodePortService, SUBJECTS } from './fleet.ts';

const [WEB_PORT, BULK_PORT, CLOSED_PORT] = [20001, 20002, 20003];
const ROUNDS = 16;
const SECONDS = '1';
const HAPROXY = `
global
  nbthread 1
  maxconn 1000
frontend web
  mode http
  timeout client 10s
  bind :${WEB_PORT}
  http-request return status 200
`;

export async function traffic(fleet, record) {
  const { client, node, sandbox } = fleet;
  const pod = await node.addPod('load', { ports: [] });
  // Otherwise a source port soon meets its own TIME_WAIT, and the stalls drown what is measured.
  for (const host of [client, pod]) await host.sysctl('net.ipv4.tcp_max_tw_buckets=0');
  const config = join(sandbox.dir, 'haproxy.cfg');
  writeFileSync(config, HAPROXY);
  pod.start(['haproxy', '-db', '-f', config]);
  pod.start(['iperf3', '--server', '--port', `${BULK_PORT}`]);
  const services = [WEB_PORT, BULK_PORT, CLOSED_PORT].map((port) =>
    nodePortService(`load-${port}`, port, { ports: [{ nodePort: port, targetPort: port }] }),
  );
  for (const service of services) await fleet.create(service, [pod]);
  // An empty set would be cheaper to search than a real one.
  await fleet.listen(services[2], 'bar');
  await fleet.startKubeProxy();

  const measure = async () => {
    await node.run('conntrack', '--flush');
    await sleep(300);
    const web = await client.run(
      'wrk',
      '-t1',
      '-c16',
      `-d${SECONDS}s`,
      '-H',
      'Connection: close',
      `http://${node.ip}:${WEB_PORT}/`,
    );
    const bulk = await client.run('iperf3', '--client', node.ip, '--port', `${BULK_PORT}`, '--time', SECONDS, '--json');
    return [Number(/Requests\/sec:\s+([\d.]+)/.exec(web)[1]), JSON.parse(bulk).end.sum_received.bits_per_second / 1e9];
  };
  const withAgent = async () => {
    await fleet.startAgent();
    await until('the first sweep', async () => (await node.agent.metric('poolport_conntrack_sweeps_total')) > 0);
    const result = await measure();
    await node.agent.stop();
    await node.nft('delete table inet poolport');
    return result;
  };
  const rounds = [];
  // The order alternates, so that a drift in the machine's speed falls on both alike.
  while (rounds.length < ROUNDS) {
    rounds.push(
      rounds.length % 2 ? [await measure(), await withAgent()] : [await withAgent(), await measure()].reverse(),
    );
  }
  for (const [index, [name, unit]] of [
    ['new connections', '/s'],
    ['bulk throughput', 'Gbit/s'],
  ].entries()) {
    record(name, SUBJECTS.kubeProxy, unit, ...rounds.map(([alone]) => alone[index]));
    record(name, SUBJECTS.beside, unit, ...rounds.map(([, beside]) => beside[index]));
    record(
      `${name}, round by round`,
      SUBJECTS.beside,
      '%',
      ...rounds.map(([alone, beside]) => (100 * beside[index]) / alone[index]),
    );
  }
  await Promise.all([pod.remove(), ...services.map((service) => fleet.api.delete(service))]);
}
