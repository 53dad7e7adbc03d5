/** What the PortPolicy's schema allows, on a real API server. */
import { execa } from 'execa';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { parsePolicy } from '../../../agent/policy/port-policy/parse.ts';
import { until } from '../../support/index.ts';
import { api, cluster, dir, verdict } from './setting.ts';

describe('a PortPolicy', () => {
  const POLICIES = '/apis/poolport.dev/v1alpha1/portpolicies';
  const policy = (spec) => ({
    apiVersion: 'poolport.dev/v1alpha1',
    kind: 'PortPolicy',
    metadata: { name: 'plants' },
    spec,
  });
  // Unlike kubectl, most clients do not ask the server to refuse unknown fields.
  const submit = (spec) => verdict(api.request('POST', `${POLICIES}?dryRun=All&fieldValidation=Ignore`, policy(spec)));
  const second = (entry) => ({ allow: [{}, entry] });
  const kubectl = async (...args) =>
    (await execa('kubectl', args, { env: { KUBECONFIG: cluster.kubeconfig, HOME: dir } })).stdout;
  const WHOLE = {
    pools: ['plant-*', '-plant-lab', '*'],
    nodeSelector: {
      matchLabels: { tier: 'edge' },
      matchExpressions: [{ key: 'example.com/uplink', operator: 'NotIn', values: ['lte'] }],
    },
    allow: [
      {
        namespaces: ['mqtt'],
        names: ['emqx-*'],
        ports: ['mqtt', '9p', 8883, '65535', '1883/tcp', '10000-20000/udp', '1-65535'],
        from: ['10.20.0.0/16', '192.0.2.7', '2001:db8::/32', '::1', '0.0.0.0/0', '::/0', '::ffff:10.0.0.0/104'],
        interfaces: ['eth0', 'lan*', 'eth0.100', '*'],
      },
    ],
  };

  beforeAll(() => until('policies to be served', async () => (await submit({})) === 'allowed'));

  test.each([
    ['every field', WHOLE],
    ['no entry', { allow: [] }],
    ['allow left blank', { allow: null }],
    ['an entry that allows everything', { nodeSelector: {}, allow: [{}] }],
    ['as many entries as the agent takes', { allow: Array(1000).fill(WHOLE.allow[0]) }],
  ])('may have %s', async (_, spec) => {
    expect(await submit(spec)).toBe('allowed');
  });

  test.each([
    ['spec', undefined],
    ['spec.pools[1]', { pools: ['a', 'b, c'] }],
    ['spec.pools[0]', { pools: ['-'] }],
    ['spec.pools', { pools: [] }],
    ['spec.nodeSelector.matchLabels.tier', { nodeSelector: { matchLabels: { tier: 'edge-*' } } }],
    [
      'spec.nodeSelector.matchExpressions[0].values',
      { nodeSelector: { matchExpressions: [{ key: 'a', operator: 'In' }] } },
    ],
    ['spec.nodeSelector.matchLabels', { nodeSelector: { matchLabels: { tier: null } } }],
    ['spec.allow[1].names[0]', second({ names: ['web?'] })],
    ['spec.allow[1].from', second({ from: [] })],
    ...[0, 65536, '65536', '0/tcp', '80/http', '1-70000', '80-', 'MQTT', ''].map((port) => [
      'spec.allow[1].ports[0]',
      second({ ports: [port] }),
    ]),
    ...['10.0.0.0/33', '10.0.0/8', '10.0.0.256', '010.0.0.0/8', '2001:db8::/129', ':::', 'office'].map((cidr) => [
      'spec.allow[1].from[0]',
      second({ from: [cidr] }),
    ]),
    ...['*0', 'a-name-that-is-too-long', 'eth 0', 'a"b'].map((name) => [
      'spec.allow[1].interfaces[0]',
      second({ interfaces: [name] }),
    ]),
  ])('is refused for its %s in %j', async (field, spec) => {
    const answer = await submit(spec);
    expect(answer).toMatch(/^422 /);
    expect(answer).toContain(`${field}: `);
  });

  test.each([
    ['spec', { pool: ['lab'] }],
    ['spec', { pools: null }],
    ['spec.nodeSelector', { nodeSelector: { tier: 'edge' } }],
    ['spec.allow[1]', second({ form: ['10.0.0.0/8'] })],
    ['spec.allow[1]', second({ ports: [80], from: null })],
  ])('is not widened by a misspelt or blank field in its %s: %j', async (field, spec) => {
    const answer = await submit(spec);
    expect(answer).toContain(`${field}: `);
    expect(answer).toContain('a field is misspelt or has no value');
  });

  test('is refused when its pools stand beside the spec', async () => {
    const answer = await verdict(api.request('POST', POLICIES, { ...policy({ allow: [{}] }), pools: ['lab'] }));
    expect(answer).toContain('a field is misspelt');
  });

  const NUMBERS = ['0', '1', '08', '80', '65535', '65536'];
  /** For each field, the parts from which texts are put together. */
  const TEXTS = {
    names: [
      ['', '-', '*', '_', ' '],
      ['', 'a', 'Z9', '.', '*', '?', 'é'],
      ['', '-', '*', '\n', 'x'.repeat(252)],
    ],
    interfaces: [
      ['', '*', 'eth0', 'a.b@c+d_e-f'],
      ['', ' ', '/', ':', '"', '123', '1234', '12345'],
      ['', '*', '**'],
    ],
    ports: [
      ['', 'a', 'A', '-', ...NUMBERS],
      ['', '-', '-a', 'b', ':90', '--1', '-065535', '-65535', '-65536'],
      ['', '/', '/tcp', '/UDP', '/Sctp', '/ tcp', '/icmp', ' '],
    ],
    from: [
      [
        '',
        '10.0.0.1',
        '010.0.0.1',
        '10.00.0.1',
        '10.1',
        '1.2.3.256',
        '::',
        '::1',
        '1::2::3',
        'FD00::0001',
        'fd00::00001',
      ],
      ['', '%eth0', ' ', ':1.2.3.4', 'ffff:1.2.3.4', 'ffff:1.2.3.04', 'ffff:102:304'],
      ['', '/', '/0', '/08', '/0008', '/32', '/33', '/95', '/96', '/128', '/129', '/-1'],
    ],
  };

  test.each(Object.entries(TEXTS))('the agent can read all %s that the API server accepts', async (field, parts) => {
    const texts = parts.reduce((heads, tails) => heads.flatMap((head) => tails.map((tail) => head + tail)));
    const spec = { allow: texts.map((text) => ({ [field]: [text] })) };
    const { body } = await api.request('POST', `${POLICIES}?dryRun=All`, policy(spec));
    const refused = [...body.matchAll(/spec\.allow\[(\d+)]/g)].map(([, index]) => Number(index));
    const byServer = texts.filter((_, index) => !refused.includes(index));
    const byAgent = parsePolicy({ kind: 'PortPolicy', name: 'plants', spec }).entries.map(
      ({ grant }) => texts[grant.entry],
    );

    // The agent also takes odd spellings, such as 080/Tcp. The schema cannot see that a range runs backwards.
    expect(byServer.length).toBeGreaterThan(10);
    expect(byServer.filter((text) => !byAgent.includes(text))).toEqual([]);
  });

  test('explains itself to kubectl', async () => {
    await api.send('POST', POLICIES, policy(WHOLE));
    onTestFinished(() => cluster.delete(policy(WHOLE)));
    expect(await kubectl('get', 'portpolicies', 'plants')).toMatch(
      /POOLS +NODE-SELECTOR +AGE\nplants +.*plant-\*.*edge/,
    );
    await expect.poll(() => kubectl('explain', 'portpolicy.spec.allow.from')).toContain('Addresses and CIDRs');
  });
});
