// The cost of poolport's rules to an open port that kube-proxy serves.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { nodePortService, SUBJECTS } from './fleet.ts';

const [WEB_PORT, BULK_PORT, CLOSED_PORT] = [20001, 20002, 20003];
const ROUNDS = 15;
const SECONDS = '1';
/** They see every packet, and the rest of the table only the first. Leaving them out shows where the cost is. */
const DELETE_FILTER_CHAINS = ['prerouting', 'output', 'postrouting']
  .map((hook) => `flush chain inet poolport filter_${hook}; delete chain inet poolport filter_${hook}`)
  .join('; ');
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
  // The agent is stopped once its table is in, or the tail of its start would be measured too.
  const withTable = async (edit = '') => {
    await fleet.startAgent();
    await node.agent.stop();
    if (edit) await node.nft(edit);
    const result = await measure();
    await node.nft('delete table inet poolport');
    return result;
  };
  const variants = [
    [SUBJECTS.kubeProxy, measure],
    [SUBJECTS.beside, withTable],
    ['poolport without its filter chains', () => withTable(DELETE_FILTER_CHAINS)],
  ];
  const rounds = [];
  while (rounds.length < ROUNDS) {
    const round = {};
    // The order rotates, so that a drift in the machine's speed falls on all alike.
    for (const index of variants.keys()) {
      const [subject, run] = variants[(index + rounds.length) % variants.length];
      round[subject] = await run();
    }
    rounds.push(round);
  }
  for (const [index, [name, unit]] of [
    ['new connections', '/s'],
    ['bulk throughput', 'Gbit/s'],
  ].entries()) {
    for (const [subject] of variants) {
      record(name, subject, unit, ...rounds.map((round) => round[subject][index]));
      if (subject === SUBJECTS.kubeProxy) continue;
      const shares = rounds.map((round) => (100 * round[subject][index]) / round[SUBJECTS.kubeProxy][index]);
      record(`${name}, round by round`, subject, '%', ...shares);
    }
  }
  await Promise.all([pod.remove(), ...services.map((service) => fleet.api.delete(service))]);
}
