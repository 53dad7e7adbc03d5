import { createInterface } from 'node:readline';
import type { Clock } from '../../util/clock.ts';
import { cached } from '../../util/collections.ts';
import { codeOf } from '../../util/errors.ts';
import { type Child, type Exec, failureOf } from '../../util/exec.ts';
import { Serial } from '../serial.ts';

const TIMEOUT_MS = 5000;
/** Then the checks of every second have paused, and its memory is given back. */
const UNUSED_MS = 2500;
/** nft keeps each line in its history, so the process is replaced now and then. */
const READS_PER_PROCESS = 5000;

/**
 * Lists small sets through one long-lived `nft -i`. That takes under a millisecond, so the table can be
 * checked every second; a process per check would take ten.
 */
export class SetReader {
  readonly #exec: Exec;
  readonly #clock: Clock;
  readonly #serial = new Serial();
  /** Callers share a command that has not been sent yet, so the queue holds each command once. */
  readonly #waiting = new Map<string, Promise<string | undefined>>();
  #running: { readonly program: string; readonly child: Child; reads: number } | undefined;
  #reply: ((line: string | undefined | Error) => void) | undefined;
  #cancelTimer: (() => void) | undefined;

  constructor(exec: Exec, clock: Clock) {
    this.#exec = exec;
    this.#clock = clock;
  }

  /** Returns nft's JSON. Missing when the set, or the table, does not exist. */
  ask(program: string, command: string): Promise<string | undefined> {
    return cached(this.#waiting, command, () =>
      this.#serial.run(() => {
        this.#waiting.delete(command);
        return this.#send(program, command);
      }),
    );
  }

  close(cause = new Error('nft -i was stopped')): void {
    const child = this.#running?.child;
    this.#running = undefined;
    child?.kill('SIGKILL');
    for (const stream of child?.stdio ?? []) stream?.destroy();
    this.#reply?.(cause);
    this.#cancelTimer?.();
  }

  #closeAfter(ms: number, cause?: () => Error): void {
    this.#cancelTimer?.();
    this.#cancelTimer = this.#clock.after(ms, () => this.close(cause?.()));
  }

  #send(program: string, command: string): Promise<string | undefined> {
    if (this.#running?.program !== program || ++this.#running.reads === READS_PER_PROCESS) this.close();
    this.#running ??= { program, child: this.#start(program), reads: 0 };
    this.#running.child.stdin.write(`${command}\n`);
    return new Promise((resolve, reject) => {
      this.#closeAfter(TIMEOUT_MS, () => failureOf(program, { hungMs: TIMEOUT_MS }));
      this.#reply = (reply) => {
        this.#closeAfter(UNUSED_MS);
        this.#reply = undefined;
        if (reply instanceof Error) reject(reply);
        else resolve(reply);
      };
    });
  }

  #start(program: string): Child {
    const child = this.#exec.start(program, ['-j', '-i']);
    const stop = (cause: Error): void => {
      if (this.#running?.child === child) this.close(cause);
    };
    child.on('error', (error) => stop(failureOf(program, { code: codeOf(error) })));
    child.on('exit', (exitCode, signal) => stop(failureOf(program, { exitCode, signal })));
    // A broken pipe means that the process has ended, and `exit` tells why.
    const ignore = (): void => {};
    child.stdin.on('error', ignore);
    createInterface(child.stdout)
      .on('error', ignore)
      .on('line', (line) => {
        if (line.includes('{"nftables"')) this.#reply?.(line.slice(line.indexOf('{')));
      });
    createInterface(child.stderr)
      .on('error', ignore)
      .on('line', (stderr) => {
        if (!stderr.includes('Error:')) return;
        this.#reply?.(stderr.includes('No such file') ? undefined : failureOf(program, { stderr }));
      });
    return child;
  }
}
