/** Packages of other Debian releases and architectures, from the mirror that this machine's apt is set up with. */
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { execa } from 'execa';
import { unpackDebian } from '../../../agent/demo/tools/debian.ts';
import { cacheDir } from '../../../agent/demo/tools/ensure.ts';

const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

export interface Packages {
  /** Names the folder in the cache. */
  readonly name: string;
  readonly release: 'bullseye' | 'bookworm' | 'trixie';
  readonly arch: 'amd64' | 'arm64';
  readonly packages: readonly string[];
}

export const HOST_ARCH = process.arch === 'arm64' ? 'arm64' : 'amd64';

/** Where `unpack` puts them. */
export const rootOf = ({ name, release, arch }: Packages) => join(cacheDir(), 'debian', `${name}-${release}-${arch}`);

/** Unpacks the packages with all their dependencies, unless they are in the cache. */
export async function unpack(wanted: Packages): Promise<string> {
  const root = rootOf(wanted);
  if (existsSync(root)) return root;
  console.error(`Fetching ${wanted.packages.join(', ')} into ${root}`);
  mkdirSync(dirname(root), { recursive: true });
  writeFileSync(`${root}.list`, `deb [signed-by=${KEYRING}] ${await mirror()} ${wanted.release} main\n`);
  await unpackDebian(wanted.packages, root, [
    `Dir::Etc::sourcelist=${root}.list`,
    'Dir::Etc::sourceparts=-',
    'Dir::State::status=/dev/null',
    `APT::Architecture=${wanted.arch}`,
    `APT::Architectures=${wanted.arch}`,
  ]);
  return root;
}

/** A script that runs a program of `root` through that release's own loader and libraries. */
export function launcherScript(root: string, program: string): string {
  const dirs = ['lib', 'usr/lib']
    .map((dir) => join(root, dir))
    .filter((dir) => existsSync(dir))
    .flatMap((dir) =>
      readdirSync(dir)
        .filter((name) => name.includes('-linux-gnu'))
        .map((name) => join(dir, name)),
    );
  const [loader] = dirs.flatMap((dir) =>
    readdirSync(dir)
      .filter((name) => name.startsWith('ld-linux'))
      .map((name) => join(dir, name)),
  );
  return `#!/bin/sh\nexec '${loader}' --library-path '${dirs.join(':')}' '${join(root, program)}' "$@"\n`;
}

/** The mirror that this machine gets its own release from, unless DEBIAN_MIRROR names one. */
async function mirror(): Promise<string> {
  if (process.env.DEBIAN_MIRROR) return process.env.DEBIAN_MIRROR;
  const system = readFileSync('/etc/os-release', 'utf8');
  const release = /^ID=debian$/m.test(system) && /^VERSION_CODENAME=(\w+)/m.exec(system)?.[1];
  const format = ['--no-release-info', '--format', '$(REPO_URI)'];
  const [uri] = release
    ? (await execa('apt-get', ['indextargets', ...format, `Release: ${release}`], { lines: true })).stdout
    : [];
  if (!uri) throw new Error(`apt has no Debian mirror here. Name one in DEBIAN_MIRROR, and install ${KEYRING}`);
  return uri;
}
