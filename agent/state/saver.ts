import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import type { Enforced } from '../model/enforced.ts';
import { codeOf, messageOf } from '../util/errors.ts';
import { removeDurably, writeDurably } from '../util/files.ts';
import { LogOnce } from '../util/log-once.ts';
import { sameData } from '../util/same-data.ts';
import { Backoff, sleep, Wakeup } from '../util/wait.ts';
import { FILES } from './files.ts';
import { encode, type SavedState, type Snapshot } from './snapshot.ts';
import { unhealthyIn } from './snapshot-state.ts';

/** The disk may be an SD card. At most one write a second for decisions, and far fewer for endpoints and their health. */
const MIN_GAP_MS = 1000;
const MAX_ENDPOINT_DELAY_MS = 10 * 60_000;
/** Lets the sync's first packets through before the processor turns to saving. */
const SETTLE_MS = 100;
/** Backends tend to fail together, within a few probes. */
const HEALTH_SETTLE_MS = 5000;

export interface StateFiles {
  readonly state?: SavedState;
  /** Missing when nothing should be closed at boot. */
  readonly boot: string | undefined;
}

export interface SaverContext {
  readonly directory: string;
  readonly log: Logger;
  filesFor(enforced: Enforced): StateFiles;
  wrote(result: 'success' | 'failure'): void;
}

/** Writes the snapshot and `boot.nft` behind the syncs. A failure costs only the files. */
export class Saver {
  readonly #context: SaverContext;
  readonly #wakeup = new Wakeup();
  #due = Number.POSITIVE_INFINITY;
  #onDisk: Snapshot | undefined;
  #decidedAt = 0;
  #healthSavedAt = Number.NEGATIVE_INFINITY;
  #enforced: Enforced | undefined;
  readonly #failure: LogOnce;

  constructor(context: SaverContext, loaded: Snapshot | undefined) {
    this.#context = context;
    this.#onDisk = loaded;
    this.#failure = new LogOnce((message) => context.log.warn(message));
  }

  get savedAt(): Date | undefined {
    return this.#onDisk?.savedAt;
  }

  /** Called after each successful sync. */
  update(enforced: Enforced, previous: Enforced | undefined): void {
    this.#enforced = enforced;
    if (enforced.outcome !== previous?.outcome) this.#decidedAt = performance.now();
    // A new Service's endpoints follow it closely, and are worth having. Churn long afterwards can wait.
    const sinceDecision = performance.now() - this.#decidedAt;
    this.#schedule(sinceDecision < MIN_GAP_MS ? SETTLE_MS : Math.min(9 * sinceDecision, MAX_ENDPOINT_DELAY_MS));
    if (sameData(unhealthyIn(enforced), this.#onDisk?.state.unhealthy)) return;
    this.#schedule(Math.max(HEALTH_SETTLE_MS, this.#healthSavedAt + MAX_ENDPOINT_DELAY_MS - performance.now()));
  }

  async run(signal: AbortSignal): Promise<void> {
    const backoff = new Backoff(MIN_GAP_MS, 10_000);
    while (!signal.aborted) {
      await this.#wakeup.wait(signal, this.#due - performance.now());
      if (performance.now() < this.#due) continue;
      const started = performance.now();
      if (await this.#save()) backoff.reset();
      else this.#schedule(backoff.next());
      await sleep(started + MIN_GAP_MS - performance.now(), signal);
    }
    await this.flush();
  }

  /** Writes now what would have been written later. */
  async flush(): Promise<void> {
    if (Number.isFinite(this.#due)) await this.#save();
  }

  #schedule(delayMs: number): void {
    const due = performance.now() + delayMs;
    if (due >= this.#due) return;
    this.#due = due;
    this.#wakeup.notify();
  }

  async #save(): Promise<boolean> {
    const { directory, filesFor, wrote } = this.#context;
    this.#due = Number.POSITIVE_INFINITY;
    if (this.#enforced === undefined) return true;
    const { state, boot } = filesFor(this.#enforced);
    const results = await Promise.allSettled([state && this.#saveSnapshot(state), this.#saveBoot(boot)]);
    const failure = results.find((result) => result.status === 'rejected');
    if (failure !== undefined) wrote('failure');
    this.#failure.set(
      failure &&
        `cannot save the snapshot in ${directory} (${codeOf(failure.reason) ?? messageOf(failure.reason)}); free space there or make it writable, or an offline start will use old data`,
    );
    return failure === undefined;
  }

  async #saveSnapshot(state: SavedState): Promise<void> {
    const { directory, wrote } = this.#context;
    const path = join(directory, FILES.snapshot);
    const saved = this.#onDisk?.state;
    if (saved?.versions && sameData({ ...state, versions: saved.versions }, saved) && existsSync(path)) return;
    const snapshot = { savedAt: new Date(), state };
    await writeDurably(path, encode(snapshot), join(directory, FILES.previous));
    this.#onDisk = snapshot;
    if (!sameData(state.unhealthy, saved?.unhealthy)) this.#healthSavedAt = performance.now();
    wrote('success');
  }

  async #saveBoot(ruleset: string | undefined): Promise<void> {
    const path = join(this.#context.directory, FILES.boot);
    if (ruleset === (await readFile(path, 'utf8').catch(() => undefined))) return;
    await (ruleset === undefined ? removeDurably(path) : writeDurably(path, [ruleset]));
  }
}
