// From the API write, or the start of the process, to the first packet that gets the new answer.
import { setTimeout as sleep } from 'node:timers/promises';
import { monotonicMs } from '../support/index.ts';
import { releasedProgram } from '../support/released.ts';
import { MARKER_PORT, PATIENCE_MS, SUBJECTS } from './fleet.ts';
import { percentile } from './results.ts';
import { sampleResident } from './usage.ts';

/** Past kube-proxy's minimum sync period, so that its rate limit is not what is measured. */
const SPACING_MS = 1100;
const STARTS = 5;

export async function timeUntil(answer, { client, node }, port, act) {
  // A probe that a closing cuts in mid-reply hears nothing, and the next one has to wait for its time-out.
  const timeoutMs = answer === 'refused' ? 10 : 100;
  const monitor = await client.monitor(node.ip, port, { intervalMs: 1, timeoutMs });
  const before = monotonicMs();
  const [after] = await Promise.all([monitor.waitFor(answer, PATIENCE_MS), act()]);
  await monitor.stop();
  if (after < before) throw new Error(`port ${port} gave ${answer} before the change`);
  return after - before;
}

async function timeChange(fleet, answer, act) {
  await sleep(SPACING_MS);
  return timeUntil(answer, fleet, MARKER_PORT, act);
}

async function endpointChanges(fleet, count) {
  const samples = [];
  while (samples.length < count || samples.length % 2 === 1) {
    const pod = samples.length % 2 === 0 ? fleet.green : fleet.blue;
    samples.push(await timeChange(fleet, pod.name, () => fleet.setBackends(fleet.marker, [pod])));
  }
  return samples;
}

async function steadyMemory(record, subject, daemon) {
  record('resident memory', subject, 'MB', ...(await sampleResident(daemon, 10)));
}

export async function changes(fleet, record, options) {
  const { samples, kubeProxy } = options;
  if (kubeProxy) {
    await closings(fleet, record, options, async (daemon) => {
      record('endpoint change', SUBJECTS.kubeProxy, 'ms', ...(await endpointChanges(fleet, samples)));
      await steadyMemory(record, SUBJECTS.kubeProxy, daemon);
    });
    await fleet.reset();
  }
  const alone = await fleet.startAgent(['--serve', 'all']);
  record('endpoint change', SUBJECTS.serveAll, 'ms', ...(await endpointChanges(fleet, samples)));
  await steadyMemory(record, SUBJECTS.serveAll, alone);
}

/** Only the closings and openings of `changes`. */
export async function closings(fleet, record, { samples, release }, measureKubeProxy?) {
  // First, so that kube-proxy is not busy with it while changes are timed.
  const removeSite = await fleet.addSite();
  const kubeProxy = await fleet.startKubeProxy();
  await measureKubeProxy?.(kubeProxy);
  await closeAndOpen(fleet, record, samples, SUBJECTS.beside);
  if (release) await closeAndOpen(fleet, record, samples, SUBJECTS.released, await releasedProgram());
  await kubeProxy.stop();
  await removeSite();
}

async function closeAndOpen(fleet, record, samples, subject, program?) {
  const agent = await fleet.startAgent([], fleet.node, program);
  if (program === undefined) await fleet.untilWholeAgent(fleet.node);
  const [closing, opening] = [[], []];
  while (closing.length < samples) {
    closing.push(await timeChange(fleet, 'refused', () => fleet.listen(fleet.marker, 'bar')));
    opening.push(await timeChange(fleet, 'blue', () => fleet.listen(fleet.marker, 'foo')));
  }
  record('closing a port', subject, 'ms', ...closing);
  record('opening a port', subject, 'ms', ...opening);
  record('opening over closing', subject, 'times', percentile(opening, 50) / percentile(closing, 50));
  await steadyMemory(record, subject, agent);
  await fleet.removeAgent();
}

export async function start(fleet, record, { kubeProxy }) {
  const starters = {
    ...(kubeProxy && { [SUBJECTS.kubeProxy]: () => fleet.startKubeProxy() }),
    [SUBJECTS.serveAll]: () => fleet.startAgent(['--serve', 'all']),
  };
  for (const [subject, launch] of Object.entries(starters)) {
    const samples = [];
    while (samples.length < STARTS) {
      samples.push(await timeUntil('backend', fleet, fleet.ports.at(-1), launch));
      // Each loads its table in one transaction, so one port stands for all. This checks that they all answer.
      if (samples.length === 1) await expectAllServed(fleet);
      await fleet.reset();
      await sleep(SPACING_MS);
    }
    record('cold start', subject, 'ms', ...samples);
  }
}

async function expectAllServed({ client, node, ports }) {
  for (const port of ports) {
    if ((await client.ask(node.ip, port)) !== 'backend') throw new Error(`port ${port} is not served`);
  }
}
