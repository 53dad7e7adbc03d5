// Faults that a real API server cannot be made to show on demand. The rest are in test/cluster.
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { ApiClient } from '../../../agent/cluster/api/client.ts';
import { ApiSource } from '../../../agent/cluster/api/source.ts';
import { ClusterStore } from '../../../agent/cluster/store.ts';
import { ManualClock } from '../../support/clock.ts';

const service = (name, resourceVersion = '1') => ({
  metadata: { namespace: 'default', name, resourceVersion },
  spec: { type: 'NodePort', ports: [{ port: 80, nodePort: 30080 }] },
});
const line = (type, object) => `${JSON.stringify({ type, object })}\n`;

// What the server does with one request.
const list = (names, metadata) => (response) =>
  response
    .writeHead(200, { 'content-encoding': 'gzip' })
    .end(
      gzipSync(
        JSON.stringify({ metadata: { resourceVersion: '10', ...metadata }, items: names.map((name) => service(name)) }),
      ),
    );
const events =
  (...lines) =>
  (response) =>
    response.end(lines.join(''));
const status =
  (code, message = '', headers = {}) =>
  (response) =>
    response.writeHead(code, headers).end(JSON.stringify({ code, message }));
const silence = (response) => response.flushHeaders();
const reset = (response) => response.socket.resetAndDestroy();
const hang = () => {};

async function listenWith(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Answers the requests for Services with `script`, in order, and then stays quiet. */
async function watchAgainst(script, locate = (apiServer) => ({ apiServer })) {
  const requests = [];
  const clock = new ManualClock();
  const url = await listenWith((request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://server');
    const query = Object.fromEntries(searchParams);
    if (pathname.endsWith('/nodes')) return query.watch ? clock.after(900, () => response.end()) : list([])(response);
    requests.push({ ...query, headers: request.headers, at: clock.now() });
    return (script[requests.length - 1] ?? silence)(response);
  });
  const store = new ClusterStore(() => {});
  const monitor = { listed() {}, failed() {}, healthy() {} };
  const context = { store, nodeName: 'here', poolLabel: 'pool', log: pino({ level: 'silent' }), monitor };
  const source = new ApiSource(await ApiClient.connect(locate(url), clock), context, {
    kinds: ['services'],
    watchTimeout: 1000,
  });
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  source.run(stop.signal);
  return {
    source,
    requests,
    names: () => [...store.services.values()].map(({ name }) => name).sort(),
    /** Each request as `list` or the version that it watches from, once the script has run out. */
    async story() {
      const later = () => clock.advance(100).then(() => requests.length);
      await expect.poll(later, { interval: 2 }).toBeGreaterThan(script.length);
      return requests
        .slice(0, script.length + 1)
        .map(({ watch, resourceVersion }) => (watch ? resourceVersion : 'list'));
    },
  };
}

test('a list is paged and gzipped, and counts only when it is whole', async () => {
  const held = [];
  const { source, requests, names } = await watchAgainst([
    list(['a'], { continue: 'next' }),
    (last) => held.push(last),
  ]);
  await expect.poll(() => held.length).toBe(1);
  expect([source.complete, names()]).toEqual([false, []]);
  list(['b'])(held[0]);
  await expect.poll(names).toEqual(['a', 'b']);
  expect(requests[1]).toMatchObject({ limit: '500', continue: 'next', headers: { 'accept-encoding': 'gzip' } });
});

test('a watch resumes from its last bookmark', async () => {
  const bookmark = line('BOOKMARK', { metadata: { resourceVersion: '25' } });
  const { story, requests, names } = await watchAgainst([
    list(['a']),
    events(line('ADDED', service('b', '11')), bookmark),
  ]);
  expect(await story()).toEqual(['list', '10', '25']);
  expect([requests[1].allowWatchBookmarks, names()]).toEqual(['true', ['a', 'b']]);
});

test.each([
  ['401', status(401)],
  ['429', status(429)],
  ['500', status(500)],
  ["a proxy's error page", (response) => response.writeHead(502).end('<html>Bad Gateway')],
  ['a reset', reset],
  ['an error event', events(line('ERROR', { code: 500, message: 'etcd is down' }))],
  ['a torn line', events(line('ADDED', service('torn', '11')).slice(0, 40))],
  ['a silent link', silence],
])('after %s, the watch resumes without a list', async (_fault, fault) => {
  const { story, names, source } = await watchAgainst([list(['a']), fault, events(line('ADDED', service('b', '12')))]);
  expect(await story()).toEqual(['list', '10', '10', '12']);
  expect([names(), source.refused]).toEqual([['a', 'b'], false]);
});

test.each([
  ['410', status(410)],
  ['a 410 event', events(line('ERROR', { code: 410, message: 'too old resource version' }))],
  ['a restore of etcd', status(504, 'Timeout: Too large resource version: 10, current: 4')],
  ['a malformed line', events('{"type":"MODIFIED","obj\n', line('ADDED', service('skipped', '12')))],
  ['a line that is no event', events('null\n')],
])('after %s, it lists again, and what was deleted meanwhile disappears', async (_fault, fault) => {
  const { story, names } = await watchAgainst([list(['a', 'b']), fault, list(['b', 'c'], { resourceVersion: '30' })]);
  expect(await story()).toEqual(['list', '10', 'list', '30']);
  expect(names()).toEqual(['b', 'c']);
});

test.each([
  ['hangs', hang],
  [
    'is cut short',
    (response) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync('{"items":[]}').subarray(0, 12)),
  ],
  ['is not a list', (response) => response.end('{}')],
  ['has an expired page', status(410)],
])('a list that %s is started over', async (_fault, fault) => {
  const { story, names } = await watchAgainst([list(['old'], { continue: 'next' }), fault, list(['a'])]);
  expect(await story()).toEqual(['list', 'list', 'list', '10']);
  expect(names()).toEqual(['a']);
});

test('Retry-After is honoured', async () => {
  const { story, requests } = await watchAgainst([status(429, '', { 'retry-after': '2' })]);
  await story();
  expect(requests[1].at - requests[0].at).toBeGreaterThanOrEqual(2000);
});

test("a server older than 1.31 loses the type filter, but yurthub's offline 400 does not", async () => {
  const { story, requests } = await watchAgainst([
    status(400, 'can not cache for poolport list services'),
    status(400, '"spec.type" is not a known field selector: only "metadata.name", "metadata.namespace"'),
    list(['a']),
  ]);
  await story();
  expect(requests.slice(0, 4).map(({ fieldSelector }) => fieldSelector !== undefined)).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test("a kubeconfig's tokenFile is read again after a 401", async () => {
  const directory = mkdtempSync(join(tmpdir(), 'credentials-'));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const [kubeconfig, token] = [join(directory, 'config'), join(directory, 'token')];
  const rotate = (response) => {
    writeFileSync(token, 'new\n');
    status(401)(response);
  };
  const { story, requests } = await watchAgainst([rotate], (server) => {
    writeFileSync(token, 'old\n');
    const [clusters, users] = [[{ name: 'c', cluster: { server } }], [{ name: 'u', user: { tokenFile: 'token' } }]];
    const contexts = [{ name: 'x', context: { cluster: 'c', user: 'u' } }];
    writeFileSync(kubeconfig, JSON.stringify({ clusters, users, contexts, 'current-context': 'x' }));
    return { kubeconfig };
  });
  await story();
  expect(requests.slice(0, 2).map(({ headers }) => headers.authorization)).toEqual(['Bearer old', 'Bearer new']);
});
