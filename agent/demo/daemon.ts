import { type ChildProcess, spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { until } from './until.ts';

export interface Exit {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
}

export type Environment = Readonly<Record<string, string | undefined>>;

export interface LogRecord {
  readonly msg: string;
  readonly [field: string]: unknown;
}

const MAX_LINES = 50_000;
const LINES_IN_ERRORS = 30;

/** A long-running program whose output is kept, so that a failure can say what the program said. */
export class Daemon {
  readonly name: string;
  /** Standard output and standard error, in order of arrival. */
  readonly lines: string[] = [];
  /** Settles once the program has ended and its output has been read. */
  readonly exited: Promise<Exit>;
  readonly #child: ChildProcess;
  #running = true;

  constructor(name: string, [file = '', ...args]: readonly string[], env: Environment = {}) {
    this.name = name;
    const child = spawn(file, args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
    for (const input of [child.stdout, child.stderr]) createInterface({ input }).on('line', (line) => this.#keep(line));
    child.on('error', (error) => this.#keep(error.message));
    this.exited = new Promise<Exit>((resolve) => {
      child.on('close', (code, signal) => resolve({ code, signal }));
      // An orphaned grandchild can hold the pipes open for ever.
      child.on('exit', (code, signal) => setTimeout(resolve, 500, { code, signal }).unref());
    }).finally(() => {
      this.#running = false;
    });
    this.#child = child;
  }

  get pid(): number | undefined {
    return this.#child.pid;
  }

  get running(): boolean {
    return this.#running;
  }

  /** The lines that are JSON. */
  get records(): LogRecord[] {
    return this.lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  }

  signal(signal: NodeJS.Signals): void {
    this.#child.kill(signal);
  }

  stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<Exit> {
    this.signal(signal);
    // A paused process acts on no signal but SIGKILL.
    this.signal('SIGCONT');
    return this.exited;
  }

  /** Waits for a condition; fails with the program's last lines if it exits or takes too long. */
  async until(what: string, check: () => boolean | Promise<boolean>, timeoutMs?: number): Promise<void> {
    const checkWhileRunning = async () => {
      if (await check()) return true;
      if (!this.#running) throw new Error(`${this.name} exited while we waited for ${what}`);
      return false;
    };
    await until(`${this.name}: ${what}`, checkWhileRunning, timeoutMs).catch((error: Error) => {
      throw new Error(`${error.message}\n${this.tail()}`, { cause: error });
    });
  }

  tail(count = LINES_IN_ERRORS): string {
    return this.lines.slice(-count).join('\n');
  }

  #keep(line: string): void {
    if (this.lines.push(line) > MAX_LINES) this.lines.splice(0, MAX_LINES / 2);
  }
}
