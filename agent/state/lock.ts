import { spawnSync } from 'node:child_process';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { codeOf, Fatal, messageOf } from '../util/errors.ts';

const HELD_ELSEWHERE = 75;

/**
 * Locks the state directory until this process ends, however it ends. Node has no flock call, but a lock
 * that flock(1) takes on our descriptor stays with us. Returns why there is no lock, if the disk allows none.
 */
export function lockStateDir(directory: string): string | undefined {
  let descriptor: number;
  try {
    mkdirSync(directory, { recursive: true, mode: 0o700 });
    descriptor = openSync(directory, 'r');
  } catch (error) {
    return messageOf(error);
  }
  const { status, error, stderr } = spawnSync('flock', ['-n', '-E', `${HELD_ELSEWHERE}`, '3'], {
    stdio: ['ignore', 'ignore', 'pipe', descriptor],
    encoding: 'utf8',
  });
  if (status === 0) return undefined;
  closeSync(descriptor);
  if (status === HELD_ELSEWHERE) throw new Fatal(`another poolport agent is using ${directory}; stop it first`);
  return codeOf(error) === 'ENOENT' ? 'flock is not on PATH; install util-linux' : (error?.message ?? stderr.trim());
}
