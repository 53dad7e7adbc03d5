/** What the shipped manifest's admission policies and schemas allow, on a real API server. */
import { execa } from 'execa';
import { beforeAll, describe, expect, test } from 'vitest';
import {
  AGENT_NAMESPACE,
  namespaceObject,
  pathOf,
  podObject,
  Sandbox,
  service,
  until,
  useSandbox,
} from '../support/index.ts';
import type { ApiClient } from '../support/sandbox/api-client.ts';

const { cluster, dir } = await useSandbox(Sandbox.withControlPlane());
const { api } = cluster;

const PUBLISHED = 'poolport.dev/published';
const podOn = (nodeName, name, options) =>
  podObject({ name, addresses: { IPv4: '10.244.10.2' }, node: { name: nodeName } }, options);

/** 'allowed', or the API server's reason for refusing. */
async function verdict(request) {
  const { status, body } = await request;
  return status < 300 ? 'allowed' : `${status} ${JSON.parse(body).message}`;
}
const collectionOf = (object) => pathOf(object).replace(/\/[^/]+$/, '');
const create = (client, object) => verdict(client.request('POST', `${collectionOf(object)}?dryRun=All`, object));
const patch = (client, object, change, subresource = '') =>
  verdict(client.request('PATCH', pathOf(object) + subresource, change, 'application/merge-patch+json'));
const annotations = (values) => ({ metadata: { annotations: values } });

describe('the agent’s token', () => {
  const owner = { apiVersion: 'v1', kind: 'Node', name: 'edge-1', uid: '1' };
  const mine = podOn('edge-1', 'mine', { labels: { app: 'web' }, annotations: { note: 'kept' } });
  const bare = podOn('edge-1', 'bare');
  const theirs = podOn('edge-2', 'theirs');
  const unscheduled = podOn(undefined, 'unscheduled');
  const publish = annotations({ [PUBLISHED]: '[]' });
  let agent: ApiClient;

  beforeAll(async () => {
    await cluster.apply(mine, bare, theirs, unscheduled);
    agent = api.as(await cluster.agentToken('edge-1'));
    const isConfined = async () => (await patch(agent, theirs, publish, '?dryRun=All')).includes('poolport-publish');
    await until('the policy to come into force', isConfined);
  });

  test('sets, changes and removes the published annotation on its own node’s pods', async () => {
    for (const pod of [mine, bare]) {
      for (const value of ['[]', '[{"hostPort":63000}]', null]) {
        expect(await patch(agent, pod, annotations({ [PUBLISHED]: value }))).toBe('allowed');
        expect((await api.get(pod)).metadata.annotations?.[PUBLISHED] ?? null).toBe(value);
      }
    }
  });

  test('cannot set it on another node’s pod, or on one that has no node yet', async () => {
    for (const pod of [theirs, unscheduled])
      expect(await patch(agent, pod, publish)).toMatch(/^403 .*only pods on the node/);
  });

  test('is useless for writing unless it is bound to a node', async () => {
    const unbound = api.as(await cluster.token(AGENT_NAMESPACE, 'poolport'));
    for (const pod of [mine, unscheduled])
      expect(await patch(unbound, pod, publish)).toMatch(/^403 .*only pods on the node/);
  });

  test.each([
    ['add an annotation', annotations({ other: 'x' }), 'no annotation but'],
    ['add an empty annotation', annotations({ other: '' }), 'no annotation but'],
    ['add an annotation beside its own', annotations({ [PUBLISHED]: '[]', other: 'x' }), 'no annotation but'],
    ['ask for a port itself', annotations({ 'poolport.dev/publish': '*' }), 'no annotation but'],
    ['change an annotation', annotations({ note: 'changed' }), 'no annotation but'],
    ['remove the annotations', annotations(null), 'no annotation but'],
    ['change a label', { metadata: { labels: { app: 'db' } } }, 'other metadata'],
    ['remove the labels', { metadata: { labels: null } }, 'other metadata'],
    ['add a finalizer', { metadata: { finalizers: ['example.com/hold'] } }, 'other metadata'],
    ['add an owner', { metadata: { ownerReferences: [owner] } }, 'other metadata'],
    ['set generateName', { metadata: { generateName: 'x-' } }, 'other metadata'],
    ['change the image', { spec: { containers: [{ name: 'main', image: 'other' }] } }, 'spec'],
    ['set a deadline', { spec: { activeDeadlineSeconds: 1 } }, 'spec'],
  ])('cannot %s, though an administrator can', async (_, change, reason) => {
    expect(await patch(agent, mine, change)).toMatch(new RegExp(`^403 .*poolport-publish.*${reason}`));
    expect(await patch(api, mine, change, '?dryRun=All')).toBe('allowed');
  });

  test('is confined in the same way when it uses server-side apply', async () => {
    const apply = (pod) =>
      verdict(agent.request('PATCH', `${pathOf(pod)}?fieldManager=x&force=true`, pod, 'application/apply-patch+yaml'));
    expect(await apply({ ...mine, metadata: { ...mine.metadata, labels: { app: 'db' } } })).toContain('other metadata');
    expect(await apply(podOn('edge-1', 'new'))).toMatch(/^403 pods "new" is forbidden/);
  });

  test('cannot change a pod’s status, by either path', async () => {
    const change = { status: { phase: 'Failed' } };
    expect(await patch(agent, mine, change, '/status')).toMatch(/^403 /);
    await patch(agent, mine, change);
    expect((await api.get(mine)).status.phase).toBe('Running');
  });

  test('has no other right to write, by the API server’s own account', async () => {
    const review = { spec: { namespace: 'default' } };
    const { status } = await agent.send('POST', '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews', review);
    const writes = status.resourceRules
      .flatMap(({ verbs, resources }) => resources.flatMap((resource) => verbs.map((verb) => `${verb} ${resource}`)))
      .filter((right) => !/^(get|list|watch) |^create selfsubject/.test(right));
    expect(status.incomplete).toBe(false);
    expect(writes.sort()).toEqual([
      'create events',
      'create portreports',
      'patch events',
      'patch pods',
      'patch portreports',
    ]);
  });
});

describe('annotations that take host ports', () => {
  const ENFORCE = 'pod-security.kubernetes.io/enforce';
  const ALLOW = 'poolport.dev/allow-host-ports';
  const PORTS = 'poolport.dev/ports';
  const web = (namespace, annotations, type) => service('web', { namespace, annotations, type, ports: [{}] });
  // Fit for the restricted level, so that only poolport's policy can object.
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  const spec = { containers: [{ name: 'main', image: 'echo', securityContext }] };
  const pod = (namespace, annotations) => podOn('edge-1', 'game', { namespace, annotations, spec });
  const takers = (namespace) => [
    web(namespace, { [PORTS]: '80' }),
    web(namespace, { 'poolport.dev/port-ranges': '10000-20000/udp' }),
    web(namespace, { 'stunner.l7mp.io/nodeport': '{"udp":31478}' }),
    pod(namespace, { 'poolport.dev/publish': '*' }),
  ];

  test.each(['baseline', 'restricted'])('are denied at the %s level, with the way out', async (level) => {
    await cluster.apply(namespaceObject(level, { [ENFORCE]: level }));
    for (const object of takers(level)) {
      const [key] = Object.keys(object.metadata.annotations);
      await expect.poll(() => create(api, object)).toMatch(new RegExp(`^403 .*${key} takes host ports.*${ALLOW}=true`));
    }
  });

  test('do not include those that only close ports or choose backends', async () => {
    const narrowing = { 'nodeport.openyurt.io/listen': 'foo', 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' };
    await cluster.apply(namespaceObject('locked', { [ENFORCE]: 'restricted' }));
    for (const object of [web('locked', narrowing), web('locked'), pod('locked')]) {
      expect(await create(api, object)).toBe('allowed');
    }
  });

  test.each([
    ['unlabelled', {}],
    ['privileged', { [ENFORCE]: 'privileged' }],
    ['warned', { 'pod-security.kubernetes.io/warn': 'restricted' }],
    ['exempt', { [ENFORCE]: 'restricted', [ALLOW]: 'true' }],
  ])('are allowed in a namespace that is %s', async (name, labels) => {
    await cluster.apply(namespaceObject(name, labels));
    for (const object of takers(name)) expect(await create(api, object)).toBe('allowed');
  });

  test('can be kept or dropped, but not added or changed, once a namespace is locked down', async () => {
    const [holder, , , game] = takers('tightened');
    const dormant = service('dormant', { ...holder.metadata, type: 'ClusterIP', ports: [{}] });
    await cluster.apply(namespaceObject('tightened'), holder, game, dormant);
    await cluster.apply(namespaceObject('tightened', { [ENFORCE]: 'baseline', [ALLOW]: 'false' }));

    await expect.poll(() => patch(api, holder, annotations({ [PORTS]: '81' }), '?dryRun=All')).toMatch(/^403 /);
    expect(await patch(api, dormant, { spec: { type: 'NodePort' } })).toContain('takes host ports');
    expect(await patch(api, game, annotations({ [PUBLISHED]: '[]' }))).toBe('allowed');
    expect(await patch(api, holder, annotations({ note: 'x' }))).toBe('allowed');
    expect(await patch(api, holder, annotations({ [PORTS]: null }))).toBe('allowed');
    expect(await patch(api, holder, annotations({ [PORTS]: '80' }))).toContain('takes host ports');
  });
});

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
        from: ['10.20.0.0/16', '192.0.2.7', '2001:db8::/32', '::1', '0.0.0.0/0'],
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
    ...['10.0.0.0/33', '10.0.0/8', '10.0.0.256', '2001:db8::/129', ':::', 'office'].map((cidr) => [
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

  test('explains itself to kubectl', async () => {
    await api.send('POST', POLICIES, policy(WHOLE));
    expect(await kubectl('get', 'portpolicies')).toMatch(/POOLS +NODE-SELECTOR +AGE\nplants +.*plant-\*.*edge/);
    await expect.poll(() => kubectl('explain', 'portpolicy.spec.allow.from')).toContain('Addresses and CIDRs');
  });
});
