import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { type NftSet, TABLE_NAME } from '../render/schema.ts';

const TIMEOUT_MS = 5000;
/** nft keeps each line in its history, so the process is replaced now and then. */
const READS_PER_PROCESS = 5000;

type Scalar = string | number;
type Value = Scalar | { readonly concat: readonly Scalar[] };
type Listed = Value | { readonly elem: { readonly val: Value; readonly counter?: { readonly packets: number } } };

export interface Entry {
  readonly key: readonly Scalar[];
  readonly packets: number;
}

/**
 * Lists small sets through one long-lived `nft -i`. That takes under a millisecond, so the table can be
 * checked every second; a process per check would take ten, and `nft monitor` caches kube-proxy's table.
 */
export class SetReader {
  #process: ChildProcessWithoutNullStreams | undefined;
  #reads = 0;
  #queue: Promise<unknown> = Promise.resolve();
  #answer: ((line: string | undefined | Error) => void) | undefined;

  /** Missing when the set, or the table, does not exist. */
  read(set: NftSet): Promise<Entry[] | undefined> {
    const result = this.#queue
      .then(() => this.#ask(`list set ${TABLE_NAME} ${set.name}`))
      .then((line) => (line === undefined ? undefined : entriesIn(line)));
    this.#queue = result.catch(() => {});
    return result;
  }

  close(): void {
    const process = this.#process;
    this.#process = undefined;
    process?.kill('SIGKILL');
    for (const stream of process?.stdio ?? []) stream?.destroy();
    this.#answer?.(new Error('nft -i was stopped'));
  }

  #ask(command: string): Promise<string | undefined> {
    if (++this.#reads % READS_PER_PROCESS === 0) this.close();
    this.#process ??= this.#start();
    this.#process.stdin.write(`${command}\n`);
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => this.close(), TIMEOUT_MS);
      this.#answer = (answer) => {
        clearTimeout(timer);
        this.#answer = undefined;
        if (answer instanceof Error) reject(answer);
        else resolve(answer);
      };
    });
  }

  #start(): ChildProcessWithoutNullStreams {
    // Without a home it writes no history file.
    const process = spawn('nft', ['-j', '-i'], {
      env: { ...globalThis.process.env, HOME: '/nonexistent', LC_ALL: 'C' },
    });
    const stop = (): void => {
      if (this.#process === process) this.close();
    };
    process.on('error', stop).on('exit', stop).stdin.on('error', stop);
    createInterface(process.stdout)
      .on('error', stop)
      .on('line', (line) => {
        if (line.includes('{"nftables"')) this.#answer?.(line.slice(line.indexOf('{')));
      });
    createInterface(process.stderr)
      .on('error', stop)
      .on('line', (line) => {
        if (line.includes('Error:'))
          this.#answer?.(line.includes('No such file') ? undefined : new Error(`nft failed: ${line}`));
      });
    return process;
  }
}

function entriesIn(line: string): Entry[] {
  const { nftables }: { nftables: { set?: { elem?: Listed[] } }[] } = JSON.parse(line);
  return nftables
    .flatMap(({ set }) => set?.elem ?? [])
    .map((listed) => {
      const { val, counter } =
        typeof listed === 'object' && 'elem' in listed ? listed.elem : { val: listed, counter: undefined };
      return { key: typeof val === 'object' ? val.concat : [val], packets: counter?.packets ?? 0 };
    });
}
