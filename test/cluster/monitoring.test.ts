/** A real Prometheus scrapes a small fleet that has one of every trouble, and answers the dashboard and the alerts. */
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { Daemon, LISTEN, portPolicy, request, Sandbox, service, useSandbox } from '../support/index.ts';

const dashboard = JSON.parse(readFileSync('dashboards/poolport.json', 'utf8'));
const panels = dashboard.panels.filter(({ type }) => type !== 'row');
const alerts = parse(readFileSync('dashboards/alerts.yaml', 'utf8')).groups.flatMap(({ rules }) => rules);

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const busy = await sandbox.addNode('busy', { pool: 'hangzhou' });
const cutOff = await sandbox.addNode('cut-off', { pool: 'beijing' });
const dead = await sandbox.addNode('dead', { pool: 'beijing' });
const observer = await sandbox.addNode('observer', { labels: { 'poolport.dev/mode': 'observe' } });
await Promise.all(sandbox.nodes.map(({ agent }) => agent.start()));

const prometheus = startPrometheus();
const hasScrapedAll = async () => (await query('poolport_node_info').catch(() => [])).length === 4;
await prometheus.until('a scrape of every agent', hasScrapedAll);

const ports = [{ name: 'http' }];
await cluster.apply(
  service('closed', { ports: [{ nodePort: 30080 }], annotations: { [LISTEN]: 'beijing' } }),
  ['first', 'second'].map((name) => service(name, { ports, annotations: { 'poolport.dev/ports': 'http=80' } })),
  service('typo', { ports, annotations: { 'poolport.dev/ports': 'htpp=81' } }),
  portPolicy('cities', { pools: ['hangzhou'], allow: [{ names: ['closed', 'first', 'second', 'typo', 'tiered'] }] }),
  service('unlisted', { ports: [{ nodePort: 30081 }] }),
);
// Its only backend is on the observer, which is in no pool.
const tiers = { 'poolport.dev/backends': 'pool, any' };
await cluster.expose(service('tiered', { ports: [{ nodePort: 30082 }], annotations: tiers }), [
  await observer.addPod('far'),
]);
await busy.agent.process.until('the clash', async () => (await busy.agent.metric('poolport_refused_claims')) > 0);
// A sync still under way would meet the flush first, and repair it without counting drift.
await busy.agent.process.until(
  'the fallback',
  async () => (await busy.agent.metric('poolport_services_fallen_back')) > 0,
);
await busy.nft('flush ruleset');
await cutOff.agent.stop();
await cluster.partition(cutOff, 'reject');
await cutOff.agent.start();
await dead.agent.stop();
await client.monitor(busy.ip, 30080, { intervalMs: 100 });

function startPrometheus() {
  const targets = sandbox.nodes.map(({ name, agent }) => ({
    targets: [new URL(agent.url('/')).host],
    labels: { instance: name },
  }));
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [resolve('dashboards/alerts.yaml')],
    scrape_configs: [{ job_name: 'poolport', static_configs: targets }],
  };
  const file = join(sandbox.dir, 'prometheus.json');
  writeFileSync(file, JSON.stringify(config));
  const flags = [`--config.file=${file}`, `--storage.tsdb.path=${sandbox.dir}/tsdb`];
  return new Daemon('prometheus', ['prometheus', ...flags, '--web.listen-address=127.0.0.1:9090']);
}

/** Fills in the variables as Grafana would, and returns the samples that are numbers. */
async function query(expression, { pool = '.*', node = '.*' } = {}) {
  const filled = expression.replaceAll('$pool', pool).replaceAll('$node', node).replaceAll('$__rate_interval', '5m');
  const { status, body } = await request(`http://127.0.0.1:9090/api/v1/query?query=${encodeURIComponent(filled)}`);
  if (status !== 200) throw new Error(`${filled}: ${body}`);
  const samples = JSON.parse(body).data.result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }));
  return samples.filter(({ value }) => Number.isFinite(value));
}

const show = (title, variables) => query(panels.find((panel) => panel.title === title).targets[0].expr, variables);
const soon = (read) => expect.poll(read, { interval: 250, timeout: 60_000 });

test.each(panels.map(({ title, targets }) => [title, targets]))('the panel %s has data', async (_, targets) => {
  for (const { expr } of targets) await soon(() => query(expr)).not.toEqual([]);
});

test('the dashboard tells this fleet’s story', async () => {
  await soon(() => show('Agents')).toEqual([{ value: 3 }]);
  await soon(() => show('Unreachable')).toEqual([{ value: 1 }]);
  await soon(() => show('Not enforcing')).toEqual([{ value: 1 }]);
  await soon(() => show('Offline nodes')).toMatchObject([{ node: cutOff.name, pool: 'beijing' }]);
  await soon(() => show('Drift repaired')).toMatchObject([{ node: busy.name, kind: 'table' }]);
  await soon(() => show('Ports by pool')).toContainEqual({ pool: 'hangzhou', state: 'closed', value: 2 });
  await soon(() => show('Closed by policy')).toContainEqual({ pool: 'hangzhou', value: 1 });
  await soon(() => show('Nodes that no policy selects')).toContainEqual({ pool: 'beijing', value: 1 });
  await soon(() => show('Services on a fallback tier')).toContainEqual({ pool: 'hangzhou', value: 1 });
  await soon(() => show('Nodes that cannot report')).toMatchObject([{ node: cutOff.name }]);
  await soon(() => show('Clashes and refused claims')).toContainEqual({ pool: 'hangzhou', reason: 'clash', value: 1 });
  const blocked = async () => (await show('Blocked attempts')).filter(({ value }) => value > 0);
  await soon(blocked).toMatchObject([{ pool: 'hangzhou', by: 'decision' }]);
});

test('the pool and node variables narrow every panel', async () => {
  await soon(() => show('Agents', { pool: 'hangzhou' })).toEqual([{ value: 1 }]);
  await soon(() => show('Agents', { node: observer.name })).toEqual([{ value: 1 }]);
  for (const { expr } of panels.flatMap(({ targets }) => targets)) {
    const nothing = expr.endsWith('or vector(0)') ? [{ value: 0 }] : [];
    expect(await query(expr, { pool: 'nowhere' }), expr).toEqual(nothing);
    expect(await query(expr, { node: 'nobody' }), expr).toEqual(nothing);
  }
});

test('every series that an alert reads is one that agents export', async () => {
  const selectors = new Set(alerts.flatMap(({ expr }) => expr.match(/\b(poolport_\w+|up)\b(\{.*?\})?/g)));
  expect(selectors.size).toBeGreaterThan(alerts.length);
  for (const selector of selectors) expect(await query(selector), selector).not.toEqual([]);
});

test('the alerts for this fleet’s troubles start counting, and no other', async () => {
  // Whether syncs are slow depends on how busy this machine is, not on the fleet.
  const others = 'ALERTS{alertname!="PoolportSlowSyncs"}';
  const pending = async () => [...new Set((await query(others)).map(({ alertname }) => alertname))].sort();
  await soon(pending).toEqual([
    'PoolportAgentDown',
    'PoolportClaimRefused',
    'PoolportFallenBack',
    'PoolportInvalidAnnotation',
    'PoolportNotEnforcing',
    'PoolportOffline',
  ]);
});
