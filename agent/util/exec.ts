// The one seam through which the agent starts nft, conntrack and ip.
import { randomUUID } from 'node:crypto';
import { closeSync, openSync, unlinkSync, writeFileSync } from 'node:fs';
import { setPriority, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { execa } from 'execa';

export type Tool = 'nft' | 'conntrack' | 'ip';

export interface Run {
  readonly timeoutMs?: number;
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

/** Returns the standard output. */
export async function run(tool: Tool, args: readonly string[], options: Run = {}): Promise<string> {
  const { timeoutMs = TIMEOUT_MS, signal, input, onLine, background } = options;
  const file = input === undefined ? undefined : anonymousFile(input);
  try {
    const child = execa(tool, args, {
      stdio: ['ignore', 'pipe', 'pipe', asDescriptor(file) ?? 'ignore'],
      buffer: { stdout: onLine === undefined, stderr: true },
      env: { LC_ALL: 'C' },
      timeout: timeoutMs,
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
    const result = await child;
    if (!result.failed) return result.stdout ?? '';
    const stderr = result.stderr ?? '';
    const cause = result.timedOut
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
