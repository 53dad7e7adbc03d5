import { createInterface } from 'node:readline';
import type { Clock } from '../../util/clock.ts';
import type { Child, Exec } from '../../util/exec.ts';
import { type NftSet, TABLE_NAME } from '../render/schema.ts';

const TIMEOUT_MS = 5000;
/** nft keeps each line in its history, so the process is replaced now and then. */
const READS_PER_PROCESS = 5000;

type Scalar = string | number;
type Value = Scalar | { readonly concat: readonly Scalar[] };
type Listed = Value | { readonly elem: { readonly val: Value; readonly counter?: { readonly packets: number } } };

export interface ListedElement {
  readonly key: readonly Scalar[];
  readonly packets: number;
}

/**
 * Lists small sets through one long-lived `nft -i`. That takes under a millisecond, so the table can be
 * checked every second; a process per check would take ten, and `nft monitor` caches kube-proxy's table.
 */
export class SetReader {
  readonly #exec: Exec;
  readonly #clock: Clock;
  #process: Child | undefined;
  #reads = 0;
  #queue: Promise<unknown> = Promise.resolve();
  #reply: ((line: string | undefined | Error) => void) | undefined;

  constructor(exec: Exec, clock: Clock) {
    this.#exec = exec;
    this.#clock = clock;
  }

  /** Missing when the set, or the table, does not exist. */
  read(set: NftSet): Promise<ListedElement[] | undefined> {
    const result = this.#queue
      .then(() => this.#ask(`list set ${TABLE_NAME} ${set.name}`))
      .then((line) => (line === undefined ? undefined : elementsIn(line)));
    this.#queue = result.catch(() => {});
    return result;
  }

  close(): void {
    const process = this.#process;
    this.#process = undefined;
    process?.kill('SIGKILL');
    for (const stream of process?.stdio ?? []) stream?.destroy();
    this.#reply?.(new Error('nft -i was stopped'));
  }

  #ask(command: string): Promise<string | undefined> {
    if (++this.#reads % READS_PER_PROCESS === 0) this.close();
    this.#process ??= this.#start();
    this.#process.stdin.write(`${command}\n`);
    return new Promise((resolve, reject) => {
      const cancel = this.#clock.after(TIMEOUT_MS, () => this.close());
      this.#reply = (reply) => {
        cancel();
        this.#reply = undefined;
        if (reply instanceof Error) reject(reply);
        else resolve(reply);
      };
    });
  }

  #start(): Child {
    const process = this.#exec.start('nft', ['-j', '-i']);
    const stop = (): void => {
      if (this.#process === process) this.close();
    };
    process.on('error', stop).on('exit', stop).stdin.on('error', stop);
    createInterface(process.stdout)
      .on('error', stop)
      .on('line', (line) => {
        if (line.includes('{"nftables"')) this.#reply?.(line.slice(line.indexOf('{')));
      });
    createInterface(process.stderr)
      .on('error', stop)
      .on('line', (line) => {
        if (line.includes('Error:'))
          this.#reply?.(line.includes('No such file') ? undefined : new Error(`nft failed: ${line}`));
      });
    return process;
  }
}

function elementsIn(line: string): ListedElement[] {
  const { nftables }: { nftables: { set?: { elem?: Listed[] } }[] } = JSON.parse(line);
  return nftables
    .flatMap(({ set }) => set?.elem ?? [])
    .map((listed) => {
      const { val, counter } =
        typeof listed === 'object' && 'elem' in listed ? listed.elem : { val: listed, counter: undefined };
      return { key: typeof val === 'object' ? val.concat : [val], packets: counter?.packets ?? 0 };
    });
}
