import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { execa } from 'execa';
import { Fatal, messageOf } from '../../util/errors.ts';
import { isolated } from '../isolation.ts';
import { KUBERNETES_VERSION, type Tool, type Tools } from './catalog.ts';
import { debianCommand, installDebian, unpackDebian, writeLauncher } from './debian.ts';
import { downloadVerified, releaseUrl } from './release.ts';

const OWN_BINARIES_HINT = 'put it on the PATH, or name its folder in KUBE_BIN_DIR';

export const cacheDir = (): string => join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'poolport');

/**
 * Makes sure that these programs are on this process's PATH and that namespaces can be made.
 * With `install`, it gets what is missing; without, or without the right to, it throws the command to run.
 */
export async function ensureTools(tools: Tools, { install }: { install: boolean }): Promise<void> {
  extendPath(Object.values(tools));
  const missing = () => Object.entries(tools).filter(([name, tool]) => !isPresent(name, tool));
  const fromApt = missing().filter(([, tool]) => tool.from === 'apt');
  if (fromApt.length > 0) {
    const packages = [...new Set(fromApt.map(([, tool]) => tool.package))];
    if (!install || process.getuid?.() !== 0 || !isOnPath('apt-get')) {
      const programs = fromApt.map(([name]) => name).join(', ');
      throw new Fatal(`missing ${programs}. On Debian or Ubuntu, run:\n  ${debianCommand(packages)}`);
    }
    await installDebian(packages);
  }
  for (const [name, tool] of missing()) {
    if (!install) throw new Fatal(`missing ${name}: add --install to download it, ${OWN_BINARIES_HINT}`);
    await fetchTool(name, tool);
    if (!isPresent(name, tool)) throw new Fatal(`${name} is still missing after getting ${tool.package}`);
  }
  await checkNamespaces();
}

/** Puts a program into the cache, unless it is there, and returns its path. */
export async function fetchTool(name: string, tool: Tool): Promise<string> {
  const prefix = prefixOf(tool);
  const path = join(prefix, 'bin', name);
  if (existsSync(path)) return path;
  console.error(`Fetching ${name} into ${prefix}`);
  if (tool.from === 'deb') {
    if (!isOnPath('apt-get')) throw new Fatal(`missing ${name}: ${OWN_BINARIES_HINT}`);
    if (!existsSync(join(prefix, 'root'))) await unpackDebian([tool.package], join(prefix, 'root'));
    writeLauncher(prefix, name);
  } else if (tool.from === 'conda') {
    await fetchFromConda(name, tool);
  }
  return path;
}

async function fetchFromConda(name: string, tool: Extract<Tool, { from: 'conda' }>): Promise<void> {
  const create = ['create', '--yes', '--quiet', '--override-channels', '--channel', 'conda-forge', '--prefix'];
  const spec = tool.version ? `${tool.package}=${tool.version}` : tool.package;
  const { failed, message } = await execa('micromamba', [...create, prefixOf(tool), spec], { reject: false });
  if (!failed) return;
  const advice = `missing ${name}: install micromamba, ${OWN_BINARIES_HINT}\n${message}`;
  if (!tool.released || !tool.version) throw new Fatal(advice);
  await downloadVerified(releaseUrl(name, tool.version), join(prefixOf(tool), 'bin', name)).catch((error) => {
    throw new Fatal(`${advice}\n${messageOf(error)}`);
  });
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

/** KUBE_BIN_DIR comes first, then the PATH, then the cache. An ordinary user's PATH often lacks sbin. */
function extendPath(tools: readonly Tool[]): void {
  const cached = tools.filter(({ from }) => from !== 'apt').map((tool) => join(prefixOf(tool), 'bin'));
  const dirs = [process.env.KUBE_BIN_DIR, ...pathDirs(), '/usr/sbin', '/sbin', ...cached];
  process.env.PATH = [...new Set(dirs.filter(Boolean))].join(delimiter);
}

function prefixOf(tool: Tool): string {
  return join(cacheDir(), tool.from === 'conda' ? (tool.version ?? KUBERNETES_VERSION) : 'debian', tool.package);
}

const isPresent = (name: string, tool: Tool) => ('file' in tool && tool.file ? existsSync(tool.file) : isOnPath(name));
const pathDirs = () => process.env.PATH?.split(delimiter) ?? [];
const isOnPath = (program: string) => pathDirs().some((dir) => existsSync(join(dir, program)));
