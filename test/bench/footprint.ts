// Processor, link, disk and memory over time.
import { statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { API_PORT, service } from '../support/index.ts';
import { SUBJECTS } from './fleet.ts';
import { progress } from './results.ts';
import { cpuSeconds, sampleResident } from './usage.ts';

/** One audit interval, so that every periodic job falls in it. */
const IDLE_SECONDS = 300;
const UNRELATED_CHANGES = 100;
const CHANGES_PER_SECOND = 50;

/** Whole IP packets. Agents reach the API server over IPv4, and kube-proxy over IPv6. */
const METERS = `table inet meters {
  counter in4 {}; counter out4 {}; counter in6 {}; counter out6 {};
  chain received { type filter hook input priority 0; tcp sport ${API_PORT} counter name meta nfproto map { ipv4 : in4, ipv6 : in6 }; };
  chain sent { type filter hook output priority 0; tcp dport ${API_PORT} counter name meta nfproto map { ipv4 : out4, ipv6 : out6 }; };
}`;

function meter(subject, node, daemon, family) {
  let written = 0;
  const { stateDir } = node.agent;
  const watcher = watch(stateDir, (_event, name) => {
    if (family === 4 && /^(snapshot\.json|boot\.nft)$/.test(name))
      written += statSync(join(stateDir, name), { throwIfNoEntry: false })?.size ?? 0;
  });
  const bytes = async (name) =>
    Number(/bytes (\d+)/.exec(await node.nft(`list counter inet meters ${name}${family}`))[1]);
  const read = async () => ({
    cpu: cpuSeconds(daemon),
    received: await bytes('in'),
    sent: await bytes('out'),
    written,
  });
  return { subject, daemon, read, stop: () => watcher.close() };
}

async function usedDuring(meters, work) {
  const before = await Promise.all(meters.map(({ read }) => read()));
  await work();
  const after = await Promise.all(meters.map(({ read }) => read()));
  return meters.map(({ subject }, index) => [subject, (field) => after[index][field] - before[index][field]]);
}

export async function idle(fleet, record) {
  const other = await fleet.sandbox.addNode('other', { pool: 'foo' });
  const unrelated = service('unrelated', { type: 'ClusterIP', ports: [{}] });
  await fleet.create(unrelated, fleet.backendsAt(0));
  for (const node of [fleet.node, other]) await node.nft(METERS);
  const meters = [
    meter(SUBJECTS.kubeProxy, fleet.node, await fleet.startKubeProxy(), 6),
    meter(SUBJECTS.beside, fleet.node, await fleet.startAgent(), 4),
    meter(SUBJECTS.serveAll, other, await fleet.startAgent(['--serve', 'all'], other), 4),
  ];
  await sleep(15_000);
  for (const { subject, read } of meters)
    record('start: bytes from the API server', subject, 'kB', (await read()).received / 1000);

  progress(`  idling for ${IDLE_SECONDS} s`);
  const hourly = 3600 / IDLE_SECONDS / 1000;
  const sampleAll = () =>
    Promise.all(
      meters.map(async ({ subject, daemon }) =>
        record('idle: resident memory', subject, 'MB', ...(await sampleResident(daemon, IDLE_SECONDS))),
      ),
    );
  for (const [subject, used] of await usedDuring(meters, sampleAll)) {
    record('idle: processor', subject, '%', (100 * used('cpu')) / IDLE_SECONDS);
    record('idle: bytes from the API server', subject, 'kB/h', used('received') * hourly);
    record('idle: bytes to the API server', subject, 'kB/h', used('sent') * hourly);
    if (subject !== SUBJECTS.kubeProxy) record('idle: bytes to disk', subject, 'kB/h', used('written') * hourly);
  }

  const churn = async () => {
    for (let generation = 1; generation <= UNRELATED_CHANGES; generation++)
      await fleet.setBackends(unrelated, fleet.backendsAt(0, generation));
    await sleep(2000);
  };
  for (const [subject, used] of await usedDuring(meters, churn)) {
    record('unrelated endpoint change: bytes from the API server', subject, 'B', used('received') / UNRELATED_CHANGES);
    if (subject !== SUBJECTS.kubeProxy)
      record('unrelated endpoint change: bytes to disk', subject, 'B', used('written') / UNRELATED_CHANGES);
  }
  for (const { stop } of meters) stop();
  await Promise.all([fleet.sandbox.removeNode(other), fleet.api.delete(unrelated)]);
}

/** Nine changes in ten replace a backend; the tenth closes or opens a port. */
export async function soak(fleet, record, { soakMinutes }) {
  const agent = await fleet.startAgent(['--serve', 'all']);
  const size = fleet.ports.length;
  const started = performance.now();
  let made = 0;
  const worker = async () => {
    while (performance.now() - started < soakMinutes * 60_000) {
      const change = made++;
      await sleep(Math.max(0, started + (change * 1000) / CHANGES_PER_SECOND - performance.now()));
      const [index, lap] = [change % size, Math.floor(change / size) + 1];
      if (index % 10 === 0) await fleet.listen(fleet.serviceAt(index), lap % 2 ? 'bar' : 'foo');
      else await fleet.setBackends(fleet.serviceAt(index), fleet.backendsAt(index, lap));
    }
  };
  const sampler = async () => {
    for (let minute = 0; minute < soakMinutes; minute += 5) {
      const length = Math.min(5, soakMinutes - minute);
      record(
        `soak: resident memory, minutes ${minute}-${minute + length}`,
        SUBJECTS.serveAll,
        'MB',
        ...(await sampleResident(agent, length * 60)),
      );
    }
  };
  await Promise.all([sampler(), ...Array.from({ length: 8 }, worker)]);
  record('soak: changes made', SUBJECTS.serveAll, '/s', made / (soakMinutes * 60));
  record(
    'soak: failed syncs',
    SUBJECTS.serveAll,
    'syncs',
    await fleet.node.agent.metric('poolport_syncs_total', { result: 'failure' }),
  );
  record('soak: drift found', SUBJECTS.serveAll, 'times', await fleet.node.agent.metric('poolport_drift_total'));
  for (let index = 0; index < size; index += 10) await fleet.listen(fleet.serviceAt(index), 'foo');
}
