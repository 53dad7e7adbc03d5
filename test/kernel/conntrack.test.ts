import { writeFileSync } from 'node:fs';
import { execa } from 'execa';
import { expect, test } from 'vitest';
import { endFlows, listFlows } from '../../agent/dataplane/conntrack.ts';

const filter = { protocol: 'udp', address: '192.0.2.10', port: 30053, backend: '10.244.0.5', backendPort: 53 };

async function track(count) {
  const lines = Array.from(
    { length: count },
    (_, index) =>
      `-I -t 600 -p udp -s 192.0.2.200 -d 192.0.2.10 --sport ${10000 + index} --dport 30053 -r 10.244.0.5 -q 192.0.2.200 --reply-port-src 53 --reply-port-dst ${10000 + index}\n`,
  );
  writeFileSync('/run/flows', lines.join(''));
  await execa('conntrack', ['--load-file', '/run/flows']);
}

async function tracked() {
  const flows = [];
  await listFlows('udp', (flow) => flows.push(flow));
  return flows;
}

test('every matching flow is deleted, though others end meanwhile', async () => {
  await track(4000);
  expect(await tracked()).toHaveLength(4000);
  // A rival takes flows from under the deletion's feet, as expiry does on a busy port.
  const rival = execa('conntrack', ['-D', '-p', 'udp', '--orig-dst', '192.0.2.10'], {
    reject: false,
    stdout: 'ignore',
  });
  await endFlows('delete', filter);
  expect(await tracked()).toEqual([]);
  await rival;
});

test('severing marks flows and keeps them, and finding none is no failure', async () => {
  await endFlows('sever', filter);
  await track(2);
  await endFlows('sever', filter);
  expect(await tracked()).toMatchObject([{ severed: true }, { severed: true }]);
});
