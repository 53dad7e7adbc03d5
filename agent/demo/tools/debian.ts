import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';

const INSTALL = ['install', '--yes', '--no-install-recommends'];
const run = execa({ stdin: 'ignore', stdout: 2, stderr: 2, env: { DEBIAN_FRONTEND: 'noninteractive' } });

/** What a person would type to get the same result as `installDebian`. */
export function debianCommand(packages: readonly string[]): string {
  return `sudo apt-get update && sudo apt-get ${[...INSTALL, ...packages].join(' ')}`;
}

export async function installDebian(packages: readonly string[]): Promise<void> {
  await run('apt-get', ['update']);
  await run('apt-get', [...INSTALL, ...packages]);
}

/**
 * Unpacks packages into `root`, with the dependencies that this machine lacks. It needs no privileges and runs none
 * of their scripts, so no service starts. `settings` are further apt options.
 */
export async function unpackDebian(packages: readonly string[], root: string, settings: string[] = []): Promise<void> {
  mkdirSync(dirname(root), { recursive: true });
  const work = mkdtempSync(`${root}.draft-`);
  try {
    for (const dir of ['lists/partial', 'archives/partial']) mkdirSync(join(work, dir), { recursive: true });
    const options = [`Dir::State=${work}`, `Dir::Cache=${work}`, 'Dir::State::status=/var/lib/dpkg/status'];
    const privately = [...options, 'Debug::NoLocking=1', 'APT::Sandbox::User=root', ...settings];
    const aptGet = (...args: string[]) => run('apt-get', ['-qq', ...privately.flatMap((o) => ['-o', o]), ...args]);
    await aptGet('update');
    await aptGet(...INSTALL, '--download-only', '--reinstall', ...packages);
    for (const file of readdirSync(join(work, 'archives')).filter((name) => name.endsWith('.deb'))) {
      await run('dpkg-deb', ['--extract', join(work, 'archives', file), join(work, 'root')]);
    }
    if (!existsSync(root)) renameSync(join(work, 'root'), root);
  } finally {
    rmSync(work, { recursive: true, force: true });
  }
}

/** Writes a script into `prefix`/bin that runs a program from `prefix`/root with the libraries unpacked there. */
export function writeLauncher(prefix: string, program: string): void {
  const root = join(prefix, 'root');
  const path = ['usr/bin', 'usr/sbin'].map((dir) => join(root, dir, program)).find(existsSync);
  if (!path) throw new Error(`there is no ${program} in ${root}`);
  const libraries = `$(printf %s: '${root}'/lib/*-linux-* '${root}'/usr/lib/*-linux-*)'${root}/usr/lib'`;
  mkdirSync(join(prefix, 'bin'), { recursive: true });
  const script = `#!/bin/sh\nLD_LIBRARY_PATH=${libraries} exec '${path}' "$@"\n`;
  writeFileSync(join(prefix, 'bin', program), script, { mode: 0o755 });
}
