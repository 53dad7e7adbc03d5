import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { execa } from 'execa';
import { Fatal } from '../../util/errors.ts';
import { isolated } from '../isolation.ts';
import { type CondaTool, type DebianTool, KUBERNETES_VERSION, TOOLS, type ToolName } from './catalog.ts';
import { debianCommand, installDebian } from './debian.ts';
import { downloadVerified, releaseUrl } from './release.ts';

const OWN_BINARIES_HINT = 'put it on the PATH, or name its folder in KUBE_BIN_DIR';

/**
 * Makes sure that these programs are on this process's PATH and that namespaces can be made.
 * With `install`, it gets what is missing; without, or without the right to, it throws the command to run.
 */
export async function ensureTools(names: readonly ToolName[], { install }: { install: boolean }): Promise<void> {
  extendPath(names);
  const missing = names.filter((name) => !isPresent(name));
  const fromDebian = missing.map(toolNamed).filter((tool) => 'debian' in tool);
  if (fromDebian.length > 0) {
    if (!install || process.getuid?.() !== 0 || !isOnPath('apt-get')) {
      const programs = missing.filter((name) => 'debian' in TOOLS[name]).join(', ');
      throw new Fatal(`missing ${programs}. On Debian or Ubuntu, run:\n  ${debianCommand(fromDebian)}`);
    }
    await installDebian(fromDebian);
  }
  for (const name of missing) {
    const tool = toolNamed(name);
    // One conda package brings several programs.
    if ('debian' in tool || isPresent(name)) continue;
    if (!install) throw new Fatal(`missing ${name}: add --install to download it, ${OWN_BINARIES_HINT}`);
    await fetchTool(name, tool);
  }
  const stillMissing = names.filter((name) => !isPresent(name));
  if (stillMissing.length > 0) throw new Fatal(`still missing after installation: ${stillMissing.join(', ')}`);
  await checkNamespaces();
}

async function fetchTool(name: ToolName, tool: CondaTool): Promise<void> {
  console.error(`Fetching ${name} into ${prefixOf(tool)}`);
  const failures: string[] = [];
  if (isOnPath('micromamba')) {
    const create = ['create', '--yes', '--quiet', '--override-channels', '--channel', 'conda-forge'];
    const result = await execa('micromamba', [...create, '--prefix', prefixOf(tool), tool.conda], { reject: false });
    if (!result.failed) return;
    failures.push(`${result.message}`);
  }
  if (tool.released) {
    try {
      return await downloadVerified(releaseUrl(name), join(prefixOf(tool), 'bin', name));
    } catch (error) {
      failures.push(String(error));
    }
  }
  throw new Fatal([`missing ${name}: install micromamba, ${OWN_BINARIES_HINT}`, ...failures].join('\n'));
}

async function checkNamespaces(): Promise<void> {
  const { file, args } = isolated(['true']);
  const { failed, stderr } = await execa(file, args, { reject: false });
  if (!failed) return;
  throw new Fatal(
    `cannot create namespaces (${stderr}). Run as root, in a container with --privileged, or allow user namespaces:\n` +
      '  sudo sysctl --ignore kernel.unprivileged_userns_clone=1 kernel.apparmor_restrict_unprivileged_userns=0',
  );
}

/** KUBE_BIN_DIR beats the PATH, which beats the cache. An ordinary user's PATH often lacks sbin. */
function extendPath(names: readonly ToolName[]): void {
  const cached = names.map(toolNamed).flatMap((tool) => ('conda' in tool ? join(prefixOf(tool), 'bin') : []));
  const dirs = [process.env.KUBE_BIN_DIR, ...pathDirs(), '/usr/sbin', '/sbin', ...cached];
  process.env.PATH = [...new Set(dirs.filter(Boolean))].join(delimiter);
}

function prefixOf(tool: CondaTool): string {
  const cache = process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache');
  return join(cache, 'poolport', KUBERNETES_VERSION, tool.conda.replace(/=.*/, ''));
}

function isPresent(name: ToolName): boolean {
  const tool = toolNamed(name);
  return 'debian' in tool && tool.file ? existsSync(tool.file) : isOnPath(name);
}

const toolNamed = (name: ToolName): DebianTool | CondaTool => TOOLS[name];
const pathDirs = () => process.env.PATH?.split(delimiter) ?? [];
const isOnPath = (program: string) => pathDirs().some((dir) => existsSync(join(dir, program)));
