import { chmod, chown, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { execa } from 'execa';
import { codeOf, Fatal, messageOf } from '../../util/errors.ts';

const RELOAD_TIMEOUT_MS = 60_000;

/** A reader sees the old file or the new one, never a part. A link to the file and its permissions stay. */
export async function replaceFile(path: string, text: string): Promise<void> {
  const target = await realpath(path).catch(() => path);
  // Hidden, and with another ending, so that a balancer that reads the whole folder passes over it.
  const draft = join(dirname(target), `.${basename(target)}.${crypto.randomUUID()}.tmp`);
  const before = await stat(target).catch(() => undefined);
  if (before?.isFile() === false) throw new Fatal(`${path} is not a regular file; give --file the path of one`, 2);
  try {
    await writeFile(draft, text, { flag: 'wx', flush: true });
    if (before !== undefined) {
      await chmod(draft, before.mode);
      // Only root may give a file away.
      await chown(draft, before.uid, before.gid).catch(() => {});
    }
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    const cause = codeOf(error) ?? messageOf(error);
    throw new Fatal(`cannot write ${path} (${cause}); its folder must exist, be writable and have room`);
  }
}

/** The command is the operator's own. Nothing from the cluster is passed to it. */
export async function reload(command: string): Promise<void> {
  const { failed, timedOut, exitCode, signal } = await execa('/bin/sh', ['-c', command], {
    stdio: ['ignore', 2, 2],
    timeout: RELOAD_TIMEOUT_MS,
    reject: false,
  });
  if (!failed) return;
  const how = timedOut ? `ran for over ${RELOAD_TIMEOUT_MS / 1000} s` : `ended with ${signal ?? `status ${exitCode}`}`;
  throw new Fatal(`the --reload command ${how}; try it by hand`);
}
