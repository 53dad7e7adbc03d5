import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { overlaps } from '../../../agent/model/ports.ts';
import { describeRefusal } from '../../../agent/model/refusals.ts';
import { anyOwners } from '../../support/generated.ts';
import { ANNOTATIONS, decideFor, nodeIn, podRecord, portsOf, serviceRecord } from '../../support/records.ts';

const { listen, ports, portRanges, publish } = ANNOTATIONS;
const asking = (name, port, annotations, fields) =>
  serviceRecord(name, { [ports]: `http=${port}`, ...annotations }, fields);
const ranging = (name, range, fields) => serviceRecord(name, { [portRanges]: range }, fields);
const refusalsOf = ({ refusals, pool }) => refusals.map((refusal) => describeRefusal(refusal, pool));
const tcp = (port) => ({ protocol: 'tcp', first: port, last: port });

test('each claim beats all that follow it', () => {
  const ladder = [
    serviceRecord('allocated', {}, { nodePort: 63000, created: '2026-09' }),
    podRecord('host-port', {}, { hostPort: 63000, created: '2026-08' }),
    podRecord('published', { [publish]: '*' }, { created: '2026-07' }),
    asking('names-the-pool', 63000, { [listen]: 'foo' }, { created: '2026-06' }),
    asking('older', 63000, { [listen]: '*' }, { created: '2026-04' }),
    asking('a-newer', 63000, {}, { created: '2026-05' }),
    asking('b-newer', 63000, {}, { created: '2026-05' }),
    ranging('range', '63000', { created: '2026-01' }),
  ];
  const { leases } = decideFor([ladder[2]]);
  for (const [index, winner] of ladder.entries()) {
    const outcome = decideFor(ladder.slice(index).reverse(), { leases });
    expect(portsOf(outcome)['63000/tcp']).toContain(`default/${winner.name}`);
    expect(outcome.refusals).toHaveLength(ladder.length - index - 1);
  }
});

test('the loser keeps its NodePort, and hears of the port, the pool and the holder', () => {
  const outcome = decideFor([asking('a', 80), asking('b', 80, {}, { nodePort: 30080 })]);
  expect(portsOf(outcome)).toEqual({ '80/tcp': 'forwarded Service default/a', '30080/tcp': 'open Service default/b' });
  expect(refusalsOf(outcome)).toEqual([
    expect.stringMatching(/80\/tcp is refused in pool foo: Service default\/a holds/),
  ]);
});

test('a NodePort that is closed here can be requested, and stays closed underneath', () => {
  const outcome = decideFor([serviceRecord('far', { [listen]: 'bar' }, { nodePort: 30080 }), asking('near', 30080)]);
  expect(portsOf(outcome)).toEqual({ '30080/tcp': 'forwarded Service default/near' });
  expect(outcome.shadowed).toMatchObject([{ first: 30080, owner: { name: 'far' } }]);
  expect(outcome.problems).toMatchObject([{ cause: expect.stringContaining('inside the NodePort range') }]);
});

test("a request for the Service's own NodePort is no clash", () => {
  const outcome = decideFor([asking('web', 30080, {}, { nodePort: 30080 })]);
  expect(outcome).toMatchObject({ decisions: [{ state: 'open' }], refusals: [], problems: [] });
});

test('a listen rule gets no requests on a node in no pool', () => {
  const outcome = decideFor([asking('ruled', 80, { [listen]: '*' }), asking('free', 81)], { node: nodeIn(undefined) });
  expect(portsOf(outcome)).toEqual({ '81/tcp': 'forwarded Service default/free' });
  expect(outcome.refusals).toMatchObject([{ cause: 'no_pool' }]);
});

test('nothing is forwarded on a protected port, and only a hostPort on a listener', () => {
  const owners = [
    asking('ssh', 22),
    podRecord('ssh', {}, { hostPort: 22 }),
    asking('web', 80),
    podRecord('db', {}, { hostPort: 81 }),
  ];
  const outcome = decideFor(owners, { listeners: [tcp(80), tcp(81)] });
  expect(portsOf(outcome)).toEqual({ '81/tcp': 'forwarded Pod default/db' });
  expect(outcome.refusals.map(({ cause }) => cause)).toEqual(['protected', 'protected', 'listener']);
});

test('pods share a hostPort only on different addresses', () => {
  const count = (a, b) =>
    decideFor([podRecord('a', {}, { hostPort: 80, boundTo: a }), podRecord('b', {}, { hostPort: 80, boundTo: b })])
      .decisions.length;
  expect([count('192.0.2.1', '192.0.2.2'), count('0.0.0.0', '::')]).toEqual([2, 2]);
  expect([count('192.0.2.1', '192.0.2.1'), count('0.0.0.0', '192.0.2.1'), count(undefined, '::1')]).toEqual([1, 1, 1]);
});

test("a ServiceLB pod follows its Service's decision", () => {
  const owners = [
    serviceRecord('traefik', { [listen]: 'bar' }),
    podRecord('svclb', {}, { hostPort: 80, serviceLbFor: 'default/traefik' }),
  ];
  expect(portsOf(decideFor(owners, { node: nodeIn('bar') }))).toEqual({ '80/tcp': 'forwarded Pod default/svclb' });
  expect(portsOf(decideFor(owners))).toEqual({ '80/tcp': 'closed Pod default/svclb' });
  expect(portsOf(decideFor([...owners, asking('local', 80)]))).toEqual({ '80/tcp': 'forwarded Service default/local' });
});

describe('a range', () => {
  test('of 1-65535 flows around everything, without complaint', () => {
    const outcome = decideFor([ranging('all', '1-65535'), asking('web', 80)], { listeners: [tcp(81), tcp(65535)] });
    expect(Object.keys(portsOf(outcome))).toEqual(['80/tcp', '1-21/tcp', '23-79/tcp', '82-65534/tcp']);
    expect(outcome.refusals).toEqual([]);
  });

  test('that loses a part names the holder', () => {
    const outcome = decideFor([ranging('a', '100-200/udp'), ranging('b', '150-300/udp, 250-310/udp')]);
    expect(Object.keys(portsOf(outcome))).toEqual(['100-200/udp', '201-300/udp', '301-310/udp']);
    expect(refusalsOf(outcome)).toEqual([expect.stringContaining('Service default/a holds 100-200/udp')]);
  });
});

test('decisions are disjoint, and do not depend on the order of the objects', () => {
  const shuffled = anyOwners.chain((owners) =>
    fc.tuple(fc.constant(owners), fc.shuffledSubarray(owners, { minLength: owners.length })),
  );
  const property = fc.property(shuffled, ([owners, reordered]) => {
    const outcome = decideFor(owners);
    expect(decideFor(reordered)).toEqual(outcome);
    const wide = outcome.decisions.filter(({ hostIP }) => hostIP === undefined);
    for (const one of wide) {
      expect(outcome.decisions.filter((other) => other.protocol === one.protocol && overlaps(one, other))).toEqual([
        one,
      ]);
    }
  });
  fc.assert(property, { seed: 2, numRuns: 500 });
});
