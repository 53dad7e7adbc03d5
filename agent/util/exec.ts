// Starts other programs: to run once, with a time limit, or to keep and talk to. The dataplane takes an `Exec`.
import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, unlinkSync, writeFileSync } from 'node:fs';
import { setPriority, tmpdir } from 'node:os';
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
  /** Takes the output line by line, so that it is never held whole. */
  readonly onLine?: (line: string) => void;
  /** Yields the processor to syncs. */
  readonly background?: boolean;
}

/** nft cannot read Node's standard input, which is a socket. */
export const INPUT = '/dev/fd/3';
const TIMEOUT_MS = 10_000;

export class ToolError extends Error {
  readonly missing: boolean;
  readonly stderr: string;

  constructor(message: string, missing: boolean, stderr: string) {
    super(message);
    this.missing = missing;
    this.stderr = stderr;
  }
}

export const systemExec: Exec = {
  run,
  // Without a home, `nft -i` writes no history file.
  start: (program, args) => spawn(program, args, { env: { ...process.env, HOME: '/nonexistent', LC_ALL: 'C' } }),
};

export async function run(tool: string, args: readonly string[], options: Run = {}): Promise<string> {
  const { timeoutMs = TIMEOUT_MS, clock = systemClock, signal, input, onLine, background } = options;
  const file = input === undefined ? undefined : anonymousFile(input);
  try {
    const child = execa(tool, args, {
      stdio: ['ignore', 'pipe', 'pipe', asDescriptor(file) ?? 'ignore'],
      buffer: { stdout: onLine === undefined, stderr: true },
      env: { LC_ALL: 'C' },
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
    const stderr = result.stderr ?? '';
    const cause = hung
      ? `it hung for ${Math.round(timeoutMs / 1000)} s`
      : (result.signal ?? (stderr.trim().split('\n')[0]?.slice(0, 300) || result.code || `status ${result.exitCode}`));
    throw new ToolError(`${tool} failed: ${cause}`, result.code === 'ENOENT', stderr);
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
