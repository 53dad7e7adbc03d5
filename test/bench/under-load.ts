// One closing under each load, and under all at once: from the API write to the first refusal, and to the cut flow.
import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicMs } from '../support/index.ts';
import { LOADS } from '../support/loads.ts';
import { MARKER_PORT, PATIENCE_MS, SUBJECTS } from './fleet.ts';
import { residentMegabytes } from './usage.ts';

const SCALES = { 'a tenth': 0.1, 'full size': 1 };
/** Far more often than the default, so that closings meet audits. */
const FLAGS = ['--serve', 'all', '--audit-interval', '3s'];
const CLOSINGS_PER_SAMPLE = 5;
/** Only a bound, for an agent that is slow: a row takes no further closing after this time. */
const MS_PER_CLOSING = 1000;
const NAMES = Object.keys(LOADS);

export function underLoad(fleet, record, { samples }) {
  const rows = [['no load', [], 0]];
  for (const [size, scale] of Object.entries(SCALES))
    rows.push(...NAMES.map((name) => [`${name}, ${size}`, [name], scale]), [`all loads, ${size}`, NAMES, scale]);
  return timeRows(fleet, record, rows, samples * CLOSINGS_PER_SAMPLE);
}

/** The hardest row alone, to give it the hundreds of closings that a steady p99 needs. */
export function underAllLoads(fleet, record, { samples }) {
  return timeRows(fleet, record, [['all loads, full size', NAMES, 1]], samples * CLOSINGS_PER_SAMPLE);
}

async function timeRows(fleet, record, rows, count) {
  for (const [row, loads, scale] of rows) {
    const agent = await fleet.startAgent(FLAGS);
    const memory = [];
    const sampler = setInterval(() => memory.push(residentMegabytes(agent)), 100);
    const ends = [];
    for (const name of loads)
      ends.push(await LOADS[name]({ sandbox: fleet.sandbox, node: fleet.node, pod: fleet.green, scale }));

    const closings = [];
    const deadline = monotonicMs() + count * MS_PER_CLOSING;
    while (closings.length < count && monotonicMs() < deadline) closings.push(await timeClosing(fleet));
    const note = (measure, unit, values) => record(`${row}: ${measure}`, SUBJECTS.serveAll, unit, ...values);
    note(
      'new connections refused',
      'ms',
      closings.map(({ refused }) => refused),
    );
    note(
      'live flow cut',
      'ms',
      closings.map(({ cut }) => cut),
    );
    clearInterval(sampler);
    note('peak resident memory', 'MB', [Math.max(...memory)]);
    note('failed syncs', 'syncs', [await fleet.node.agent.metric('poolport_syncs_total', { result: 'failure' })]);
    for (const end of ends) await end();
    await fleet.reset();
  }
}

async function timeClosing(fleet) {
  const { client, node, marker } = fleet;
  const monitor = await client.monitor(node.ip, MARKER_PORT, { intervalMs: 2, timeoutMs: 20 });
  await monitor.waitFor('blue', PATIENCE_MS);
  const flow = await client.hold(node.ip, MARKER_PORT);
  if ((await flow.ask()) !== 'blue') throw new Error('the flow to cut did not start');
  // A random pause keeps the closings out of step with the loads.
  await sleep(Math.random() * 100);

  const untilCut = async () => {
    let answeredAt = monotonicMs();
    for (; (await flow.ask()) === 'blue'; await sleep(2)) answeredAt = monotonicMs();
    return answeredAt;
  };
  const start = monotonicMs();
  const [refusedAt, cutAt] = await Promise.all([
    monitor.waitFor('refused', PATIENCE_MS),
    untilCut(),
    fleet.listen(marker, 'bar'),
  ]);
  await Promise.all([monitor.stop(), flow.close()]);
  await fleet.listen(marker, 'foo');
  return { refused: refusedAt - start, cut: Math.max(0, cutAt - start) };
}
