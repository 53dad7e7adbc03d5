// What takes too long on a real API server, and what only yurthub does. The rest is in test/cluster.
import { expect, onTestFinished, test, vi } from 'vitest';
import { ApiError } from '../../../agent/cluster/api/client.ts';
import { keepEvent } from '../../../agent/writeback/events.ts';
import { WriteQueue } from '../../../agent/writeback/write-queue.ts';
import { ManualClock } from '../../support/clock.ts';
import { serviceRecord } from '../../support/records.ts';

const MINUTE = 60_000;
const clash = { object: serviceRecord('web'), code: 'clash', severity: 'error', cause: 'a clash', fix: '' };

/** One node that keeps one Event on a server that stores it. */
function startNode() {
  const clock = new ManualClock();
  vi.useFakeTimers({ toFake: ['Date'], now: 0 });
  const server = { event: undefined };
  const client = {
    async json(_path, { method, body }) {
      await Promise.resolve();
      if (method === 'POST') server.event = { ...body, metadata: { ...body.metadata, uid: 'uid' } };
      if (server.event === undefined) throw new ApiError(404, 'not found');
      return method === 'PATCH' ? Object.assign(server.event, body) : server.event;
    },
  };
  const queue = new WriteQueue((...write) => {
    vi.setSystemTime(clock.now());
    return keepEvent(client.json, ...write);
  }, clock);
  const stop = new AbortController();
  onTestFinished(() => {
    stop.abort();
    vi.useRealTimers();
  });
  queue.set(new Map([['clash', clash]]));
  queue.run(stop.signal);
  return { clock, server };
}

test('an Event is renewed before the hour after which the API server deletes it, but not at every check', async () => {
  const { clock, server } = startNode();
  while (clock.now() < 300 * MINUTE) {
    await clock.advance(MINUTE);
    expect(clock.now() - Date.parse(server.event.lastTimestamp)).toBeLessThan(45 * MINUTE);
  }
  expect(server.event.count).toBeLessThanOrEqual(300 / 20);
});

test('an Event that somebody deleted is made again at the next check', async () => {
  const { clock, server } = startNode();
  await clock.advance(MINUTE);
  server.event = undefined;
  await clock.advance(20 * MINUTE);
  expect(server.event).toMatchObject({ message: 'a clash', count: 1 });
});

test('an Event that an offline yurthub only echoes counts as not written', async () => {
  const yurthub = (_path, { body }) => Promise.resolve(body);
  await expect(keepEvent(yurthub, clash, true, new AbortController().signal)).rejects.toThrow('not stored');
});
