import { expect, onTestFinished, test } from 'vitest';
import { WriteQueue } from '../../../agent/writeback/write-queue.ts';
import { ManualClock } from '../../support/clock.ts';

function startQueue(write) {
  const clock = new ManualClock();
  const writes = [];
  const queue = new WriteQueue(async (item, isFirstTry) => {
    writes.push({ item, isFirstTry, at: clock.now() });
    return await write(item);
  }, clock);
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  queue.run(stop.signal);
  return { clock, writes, set: (...items) => queue.set(new Map(items.map((item) => [item, item]))) };
}

const fail = () => Promise.reject(new Error('503'));

test('a write is repeated when it says, until its item leaves the queue', async () => {
  const { clock, writes, set } = startQueue(() => 60_000);
  set('a');
  await clock.advance(90_000);
  set();
  await clock.advance(600_000);
  expect(writes).toEqual([
    { item: 'a', isFirstTry: true, at: 0 },
    { item: 'a', isFirstTry: false, at: 60_000 },
  ]);
});

test('a new item is written at once, and the others keep their schedule', async () => {
  const { clock, writes, set } = startQueue(() => 60_000);
  set('a');
  await clock.advance(10_000);
  set('a', 'b');
  await clock.advance(55_000);
  expect(writes.map(({ item, at }) => `${item} ${at}`)).toEqual(['a 0', 'b 10000', 'a 60000']);
});

test.each([
  ['fails', fail],
  ['is not confirmed', () => undefined],
])('a write that %s is retried, less and less often', async (_outcome, write) => {
  const { clock, writes, set } = startQueue(write);
  set('a');
  await clock.advance(200_000);
  const gaps = writes.slice(1).map(({ at }, index) => at - writes[index].at);
  expect(gaps[0]).toBeLessThan(3000);
  expect(Math.min(...gaps.slice(4))).toBeGreaterThanOrEqual(10_000);
  expect(Math.max(...gaps)).toBeLessThan(21_000);
});

test('a write that keeps failing does not hold up the next', async () => {
  const { clock, writes, set } = startQueue((item) => (item === 'a' ? fail() : 60_000));
  set('a', 'b');
  await clock.advance(500);
  expect(writes.map(({ item }) => item)).toEqual(['a', 'b']);
});
