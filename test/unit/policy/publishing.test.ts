import { expect, test } from 'vitest';
import { formatPublished } from '../../../agent/policy/annotations/publish.ts';
import { ANNOTATIONS, decideFor, podRecord, serviceRecord } from '../../support/records.ts';

const publishing = (name, fields, hostPort) => {
  const entry = { name: 'http', protocol: 'tcp', containerPort: 8080, hostIP: '192.0.2.10', hostPort };
  const claimed = hostPort && { [ANNOTATIONS.published]: formatPublished([entry]) };
  return podRecord(name, { [ANNOTATIONS.publish]: '*', ...claimed }, fields);
};
const [a, b, c, d, e] = ['a', 'b', 'c', 'd', 'e'].map((name) => publishing(name));
const given = ({ decisions }) =>
  Object.fromEntries(
    decisions.filter(({ kind }) => kind === 'published').map(({ owner, first }) => [owner.name, first]),
  );

/** Decides each set of objects in turn, carrying the leases along. */
function after(...steps) {
  return steps.reduce((last, owners) => decideFor(owners, { leases: last?.leases }), undefined);
}

test('a pod keeps its port while others come and go', () => {
  expect(given(after([b, c], [c], [a, c]))).toEqual({ a: 63002, c: 63001 });
});

test('a freed port is reused last, the longest free first', () => {
  expect(given(after([a, b, c], [a, c], [c], [c, d, e]))).toEqual({ c: 63002, d: 63003, e: 63001 });
});

test('a full range refuses the newcomer and disturbs nobody', () => {
  const outcome = after([b, c, d, e], [a, b, c, d, e]);
  expect(given(outcome)).toEqual({ b: 63000, c: 63001, d: 63002, e: 63003 });
  expect(outcome.refusals).toMatchObject([{ cause: 'range_full', claim: { owner: { name: 'a' } } }]);
});

test('a new port avoids listeners, requests and ranges', () => {
  const others = serviceRecord('web', { [ANNOTATIONS.ports]: '63001', [ANNOTATIONS.portRanges]: '63002' });
  const listeners = [{ protocol: 'tcp', first: 63000, last: 63000 }];
  expect(given(decideFor([a, others], { listeners }))).toEqual({ a: 63003 });
});

test('a stronger claim moves a port, and a weaker one does not', () => {
  expect(given(after([a], [a, podRecord('fixed', {}, { hostPort: 63000 })]))).toEqual({ a: 63001 });
  expect(given(after([a], [a, serviceRecord('web', { [ANNOTATIONS.ports]: '63000' })]))).toEqual({ a: 63000 });
});

test("with the leases lost, the agent's own annotation beats an older forged one", () => {
  const owners = [
    publishing('forger', { created: '2020' }, 63002),
    publishing('copier', { created: '2021', publishedAt: '2026-04' }, 63002),
    publishing('owner', { publishedAt: '2026-03' }, 63002),
  ];
  expect(given(decideFor(owners))).toEqual({ owner: 63002, forger: 63000, copier: 63001 });
});

test.each([
  ["another pod's port", 63001],
  ['a port that was just freed', 63000],
  ['a requested port', 63003],
  ['a port outside the range', 443],
])('an annotation cannot take %s', (_what, port) => {
  const web = serviceRecord('web', { [ANNOTATIONS.ports]: '63003' });
  const forger = publishing('forger', { created: '2020', publishedAt: '2026-03' }, port);
  expect(given(after([a, b, web], [b, web, forger]))).toEqual({ b: 63001, forger: 63002 });
});
