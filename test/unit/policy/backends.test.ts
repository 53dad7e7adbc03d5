import { describe, expect, test } from 'vitest';
import { AddressBook } from '../../../agent/policy/address-book.ts';
import { resolveBackends } from '../../../agent/policy/backends.ts';
import { serviceClaims } from '../../../agent/policy/claims.ts';
import { Topology } from '../../../agent/policy/topology.ts';
import { nodeIn, serviceRecord } from '../../support/records.ts';

const at = (host, node, fields) => ({ address: `10.0.0.${host}`, node, condition: 'ready', ...fields });
const draining = { condition: 'draining' };

function choose(endpoints, { scope = 'cluster', localTraffic = false, sandboxes = [], stale = false } = {}) {
  const service = serviceRecord('web', {}, { localTraffic });
  const slice = { family: 4, ports: [{ name: 'http', protocol: 'tcp', port: 8080 }], endpoints };
  const node = nodeIn('foo', { 'topology.kubernetes.io/zone': 'east' });
  const around = new Topology(
    { node, poolNodes: { pool: 'foo', names: ['near'] } },
    'foo',
    new AddressBook(sandboxes, stale),
  );
  const { targets } = resolveBackends(
    { ...serviceClaims(service), tiers: scope === 'cluster' ? undefined : [{ kind: scope }] },
    [slice, slice],
    around,
  );
  const [{ outside, inside, otherwise }] = targets.values();
  const hosts = (list) => list?.map(({ address }) => Number(address.split('.')[3]));
  return { outside: hosts(outside), inside: hosts(inside), otherwise };
}

test.each([
  ['cluster', [1, 2, 3, 4]],
  ['pool', [1, 2]],
  ['node', [1]],
])('scope %s has backends %j, each once', (scope, hosts) => {
  expect(choose([at(1, 'here'), at(2, 'near'), at(3, 'far'), at(4)], { scope }).outside).toEqual(hosts);
});

test('a draining backend serves only when none in scope is ready', () => {
  const endpoints = [at(1, 'near', draining), at(2, 'far')];
  expect(choose(endpoints).outside).toEqual([2]);
  expect(choose(endpoints, { scope: 'pool' }).outside).toEqual([1]);
});

test('traffic policy Local drops without a local pod, and refuses without any', () => {
  expect(choose([at(1, 'far')], { localTraffic: true })).toEqual({ outside: [], inside: [1], otherwise: 'drop' });
  expect(choose([at(1, 'far')], { localTraffic: true, scope: 'pool' })).toEqual({
    outside: [],
    inside: [],
    otherwise: 'refuse',
  });
});

test('hints count when every endpoint has them and one is for us', () => {
  const [east, west] = [{ forZones: ['east'] }, { forZones: ['west'] }];
  expect(choose([at(1, 'near', east), at(2, 'far', west)]).outside).toEqual([1]);
  expect(choose([at(1, 'near', east), at(2, 'far')]).outside).toEqual([1, 2]);
  expect(choose([at(1, 'near', west), at(2, 'far', west)]).outside).toEqual([1, 2]);
  expect(
    choose([at(1, 'near', { ...east, forNodes: ['near'] }), at(2, 'here', { ...east, forNodes: ['here'] })]).outside,
  ).toEqual([2]);
});

describe('after a reboot', () => {
  const pod = (name, uid = name) => ({ namespace: 'default', name, uid });
  const endpoints = [at(1, 'here', { pod: pod('a') }), at(2, 'near')];

  test('saved addresses reach nobody until the CNI confirms one', () => {
    expect(choose(endpoints, { stale: true }).outside).toEqual([]);
    expect(choose(endpoints, { stale: true, sandboxes: [{ ...pod('a'), addresses: ['10.0.0.9'] }] }).outside).toEqual([
      9,
    ]);
  });

  test("an address that is now another pod's is not used, whatever the API says", () => {
    expect(choose(endpoints, { sandboxes: [{ ...pod('b'), addresses: ['10.0.0.1'] }] }).outside).toEqual([2]);
    expect(choose(endpoints, { sandboxes: [{ ...pod('a', 'namesake'), addresses: ['10.0.0.1'] }] }).outside).toEqual([
      2,
    ]);
  });

  test('sandboxes that contradict each other confirm nothing', () => {
    const sandboxes = ['a', 'b'].map((name) => ({ ...pod(name), addresses: ['10.0.0.1'] }));
    expect(choose(endpoints, { stale: true, sandboxes }).outside).toEqual([]);
  });
});
