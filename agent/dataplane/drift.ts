import type { Logger } from 'pino';
import type { Clock } from '../util/clock.ts';
import { messageOf } from '../util/errors.ts';
import { jitter, sleep } from '../util/wait.ts';
import type { Dataplane } from './dataplane.ts';
import type { Depth, Drift } from './nft/table.ts';

const STAMP_INTERVAL_MS = 1000;
const CHAIN_INTERVAL_MS = 25_000;

/** Other software flushes and edits rulesets, and no API event tells of it. Expensive checks run less often. */
export async function watchForDrift(
  dataplane: Dataplane,
  options: { readonly auditInterval: number; readonly log: Logger; readonly clock: Clock; found(drift: Drift): void },
  signal: AbortSignal,
): Promise<void> {
  const { auditInterval, log, clock } = options;
  const check = async (depth: Depth, intervalMs: number): Promise<void> => {
    let failing = false;
    // The first wait is jittered, so that the checks of a fleet, and of one node, do not fall together.
    for (await sleep(jitter(intervalMs), signal, clock); !signal.aborted; await sleep(intervalMs, signal, clock)) {
      try {
        const drift = await dataplane.inspect(depth);
        failing = false;
        if (drift === undefined) continue;
        log.warn({ drift: drift.kind }, `${drift.detail}; loading the table again`);
        options.found(drift);
        dataplane.requestFullSync();
      } catch (error) {
        if (signal.aborted || failing) continue;
        failing = true;
        log.warn(`cannot check the table (${messageOf(error)}); loading it again`);
        dataplane.requestFullSync();
      }
    }
  };
  await Promise.all([
    check('stamp', STAMP_INTERVAL_MS),
    check('chains', CHAIN_INTERVAL_MS),
    check('elements', auditInterval),
  ]);
}
