// Starts other programs: to run once, with a time limit, or to keep and talk to. The dataplane takes an `Exec`.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, unlinkSync, writeFileSync } from 'node:fs';
import { constants, setPriority, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { execa } from 'execa';
import { type Clock, systemClock } from './clock.ts';

export type Child = ChildProcessWithoutNullStreams;

export interface Exec {
  /** Returns the standard output, or throws a `ToolError`. */
  run(program: string, args: readonly string[], options?: Run): Promise<string>;
  start(program: string, args: readonly string[]): Child;
}

export interface Run {
  readonly timeoutMs?: number;
  readonly clock?: Clock;
  readonly signal?: AbortSignal;
  /** Given to the tool as the file `INPUT`. */
  readonly input?: string;
  readonly stdin?: string;
  /** Takes the output line by line, so that it is never held whole. */
  readonly onLine?: (line: string) => void;
  /** Yields the processor to syncs. */
  readonly background?: boolean;
}

/** `nft -f` cannot read Node's standard input, which is a socket. */
export const INPUT = '/dev/fd/3';
const TIMEOUT_MS = 10_000;
/** Without a home, `nft -i` writes no history file. */
const ENVIRONMENT = { LC_ALL: 'C', HOME: '/nonexistent' };

const CRASHES = ['SIGSEGV', 'SIGABRT', 'SIGBUS', 'SIGILL', 'SIGFPE'] as const;

export class ToolError extends Error {
  /** `killed` is from outside, as when memory runs out. `refused` is an ordinary exit with an error. */
  readonly kind: 'missing' | 'hung' | 'crashed' | 'killed' | 'refused';
  readonly stderr: string;

  constructor(message: string, kind: ToolError['kind'], stderr = '') {
    super(message);
    this.kind = kind;
    this.stderr = stderr;
  }
}

interface Ending {
  readonly hungMs?: number;
  /** Why it could not be started. */
  readonly code?: string;
  readonly exitCode?: number | null;
  readonly signal?: string | null;
  readonly stderr?: string;
}

export function failureOf(program: string, { hungMs, code, exitCode, signal, stderr = '' }: Ending): ToolError {
  const failure = (kind: ToolError['kind'], cause: string): ToolError =>
    new ToolError(`${program} failed: ${cause}`, kind, stderr);
  if (hungMs !== undefined) return failure('hung', `it hung for ${Math.round(hungMs / 1000)} s`);
  if (code === 'ENOENT') return failure('missing', code);
  // A wrapper script reports the signal as a status.
  const crash = CRASHES.find((name) => name === signal || 128 + constants.signals[name] === exitCode);
  if (crash) return failure('crashed', `it crashed with ${crash}`);
  if (signal) return failure('killed', signal);
  return failure('refused', stderr.trim().split('\n')[0]?.slice(0, 300) || code || `status ${exitCode}`);
}

export const systemExec: Exec = {
  run,
  start: (program, args) => spawn(program, args, { env: { ...process.env, ...ENVIRONMENT } }),
};

export async function run(tool: string, args: readonly string[], options: Run = {}): Promise<string> {
  const { timeoutMs = TIMEOUT_MS, clock = systemClock, signal, input, stdin, onLine, background } = options;
  const file = input === undefined ? undefined : anonymousFile(input);
  try {
    const child = execa(tool, args, {
      stdio: [stdin === undefined ? 'ignore' : Buffer.from(stdin), 'pipe', 'pipe', asDescriptor(file) ?? 'ignore'],
      buffer: { stdout: onLine === undefined, stderr: true },
      env: ENVIRONMENT,
      cancelSignal: signal,
      killSignal: 'SIGKILL',
      reject: false,
      cleanup: false,
    });
    // A killed wrapper script can leave a child that holds the pipes open.
    child.once('exit', (code) => {
      if (code === null) for (const stream of [child.stdout, child.stderr]) stream.destroy();
    });
    if (background && child.pid !== undefined) lowerPriority(child.pid);
    if (onLine)
      createInterface(child.stdout)
        .on('line', onLine)
        .on('error', () => {});
    let hung = false;
    const cancel = clock.after(timeoutMs, () => {
      hung = child.kill();
    });
    const result = await child;
    cancel();
    if (!result.failed) return result.stdout ?? '';
    throw failureOf(tool, { ...result, hungMs: hung ? timeoutMs : undefined });
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

/** execa takes any descriptor, but its types list only the first ten. */
export function asDescriptor(file: number | undefined): 3 | undefined {
  return file as 3 | undefined;
}

/** In memory where possible, since the disk may be an SD card, full or read-only. No name, so nothing is left behind. */
function anonymousFile(content: string): number {
  let failure: unknown;
  for (const directory of ['/dev/shm', tmpdir()]) {
    const path = join(directory, `poolport-${randomUUID()}`);
    let file: number | undefined;
    try {
      file = openSync(path, 'wx+', 0o600);
      unlinkSync(path);
      writeFileSync(file, content);
      return file;
    } catch (error) {
      if (file !== undefined) closeSync(file);
      failure = error;
    }
  }
  throw failure;
}

function lowerPriority(pid: number): void {
  try {
    setPriority(pid, 10);
  } catch {
    // It has already finished.
  }
}
