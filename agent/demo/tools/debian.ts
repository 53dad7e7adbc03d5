import { existsSync, rmSync, writeFileSync } from 'node:fs';
import { execa } from 'execa';
import type { DebianTool } from './catalog.ts';

const SERVICE_POLICY = '/usr/sbin/policy-rc.d';
const INSTALL = ['install', '--yes', '--no-install-recommends'];

const packagesOf = (tools: readonly DebianTool[]) => [...new Set(tools.map((tool) => tool.debian))];
const unitsOf = (tools: readonly DebianTool[]) => [...new Set(tools.flatMap((tool) => tool.unit ?? []))];

/** What a person would type to get the same result as `installDebian`. */
export function debianCommand(tools: readonly DebianTool[]): string {
  const steps = ['apt-get update', `apt-get ${[...INSTALL, ...packagesOf(tools)].join(' ')}`];
  if (unitsOf(tools).length > 0) steps.push(`systemctl disable --now ${unitsOf(tools).join(' ')}`);
  return steps.map((step) => `sudo ${step}`).join(' && ');
}

/** Installs packages for their programs alone: their servers start neither now nor at the next boot. */
export async function installDebian(tools: readonly DebianTool[]): Promise<void> {
  const run = execa({ stdin: 'ignore', stdout: 2, stderr: 2, env: { DEBIAN_FRONTEND: 'noninteractive' } });
  // A policy that is already there is the administrator's.
  const needsPolicy = !existsSync(SERVICE_POLICY);
  if (needsPolicy) writeFileSync(SERVICE_POLICY, '#!/bin/sh\nexit 101\n', { mode: 0o755 });
  try {
    await run('apt-get', ['update']);
    await run('apt-get', [...INSTALL, ...packagesOf(tools)]);
  } finally {
    if (needsPolicy) rmSync(SERVICE_POLICY);
  }
  if (unitsOf(tools).length === 0 || !existsSync('/bin/systemctl')) return;
  const now = existsSync('/run/systemd/system') ? ['--now'] : [];
  await run('systemctl', ['disable', ...now, ...unitsOf(tools)]);
}
