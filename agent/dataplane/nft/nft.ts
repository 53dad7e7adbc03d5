import type { Clock } from '../../util/clock.ts';
import { type Exec, INPUT, ToolError } from '../../util/exec.ts';
import type { NftSet } from '../render/schema.ts';
import type { Command } from '../render/transaction.ts';
import { type Listing, parseListing } from './listing.ts';
import { type ListedElement, SetReader } from './set-reader.ts';

/** Every use of the nft program. */
export class Nft {
  readonly #exec: Exec;
  readonly #reader: SetReader;

  constructor(exec: Exec, clock: Clock) {
    this.#exec = exec;
    this.#reader = new SetReader(exec, clock);
  }

  async apply(text: string, ...flags: string[]): Promise<void> {
    await this.#exec.run('nft', [...flags, '-f', INPUT], { input: text, timeoutMs: timeoutFor(text.length) });
  }

  applyJson(commands: readonly Command[]): Promise<void> {
    return this.apply(JSON.stringify({ nftables: commands }), '-j');
  }

  /** Missing when what `args` lists does not exist. */
  async list(args: readonly string[], expectedBytes = 0, signal?: AbortSignal): Promise<Listing | undefined> {
    try {
      const timeoutMs = timeoutFor(expectedBytes);
      return parseListing(await this.#exec.run('nft', ['-nn', ...args], { signal, timeoutMs }));
    } catch (error) {
      if (error instanceof ToolError && error.stderr.includes('No such file or directory')) return undefined;
      throw error;
    }
  }

  /** For small sets. Missing when the set, or the table, does not exist. */
  read(set: NftSet): Promise<ListedElement[] | undefined> {
    return this.#reader.read(set);
  }

  close(): void {
    this.#reader.close();
  }
}

/** Long enough for a slow board with a large table, yet short for a hang on a small one. */
function timeoutFor(bytes: number): number {
  return 10_000 + Math.round(bytes / 50);
}
