import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicMs } from '../support/index.ts';
import { timeUntil } from './changes.ts';
import { SUBJECTS } from './fleet.ts';

const TRACKED_FLOWS = 50_000;
const LIVE_FLOWS = 20;
const MOVES = 3;

/** Runs in the client. Each connection leaves a tracked flow behind. */
async function connectMany(address, firstPort, portCount, total) {
  const net = process.getBuiltinModule('node:net');
  let made = 0;
  const worker = async () => {
    while (made < total) {
      const port = firstPort + (made++ % portCount);
      await new Promise((resolve, reject) =>
        net.connect(port, address).on('error', reject).on('close', resolve).resume().end(),
      );
    }
  };
  await Promise.all(Array.from({ length: 32 }, worker));
}

async function timeOfCut(flow) {
  for (let tries = 0; tries < 3000; tries++) {
    if ((await flow.ask()) === 'refused') return monotonicMs();
    await sleep(10);
  }
  throw new Error('a live flow was never cut');
}

/** A move that closes every port. */
export async function poolMove(fleet, record) {
  const { client, node, ports } = fleet;
  await node.sysctl('net.netfilter.nf_conntrack_tcp_timeout_time_wait=900');
  await fleet.startKubeProxy();
  const [fresh, live, tracked] = [[], [], []];
  while (fresh.length < MOVES) {
    await fleet.startAgent();
    await node.run('conntrack', '--flush');
    await client.run(
      process.execPath,
      '--eval',
      `(${connectMany})(...${JSON.stringify([node.ip, ports[0], ports.length, TRACKED_FLOWS])})`,
    );
    const spread = Array.from(
      { length: LIVE_FLOWS },
      (_, index) => ports[Math.floor((index * ports.length) / LIVE_FLOWS)],
    );
    const flows = await Promise.all(spread.map((port) => client.hold(node.ip, port)));
    for (const flow of flows) if ((await flow.ask()) !== 'backend') throw new Error('a flow was dead before the move');
    tracked.push(Number(await node.run('conntrack', '--count')));

    const move = async () => {
      const before = monotonicMs();
      const [, ...cuts] = await Promise.all([node.moveTo('bar'), ...flows.map(timeOfCut)]);
      live.push(Math.max(...cuts) - before);
    };
    fresh.push(await timeUntil('refused', fleet, ports.at(-1), move));
    await Promise.all(flows.map((flow) => flow.close()));
    await node.agent.stop();
    await node.moveTo('foo');
  }
  await node.sysctl('net.netfilter.nf_conntrack_tcp_timeout_time_wait=120');
  record('pool move: tracked flows', SUBJECTS.beside, 'flows', ...tracked);
  record('pool move: new flows refused', SUBJECTS.beside, 'ms', ...fresh);
  record('pool move: live flows cut', SUBJECTS.beside, 'ms', ...live);
}
