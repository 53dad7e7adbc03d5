/** The two builds of nft that the image holds. Each runs through its own release's loader and libraries. */
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { HOST_ARCH, launcherScript, type Packages, rootOf, unpack } from './debian-releases.ts';

const BUILDS = {
  '1.0.6': { name: 'nft', release: 'bookworm', arch: HOST_ARCH, packages: ['nftables'] },
  '1.1.3': { name: 'nft', release: 'trixie', arch: HOST_ARCH, packages: ['nftables'] },
} satisfies Record<string, Packages>;

export type NftVersion = keyof typeof BUILDS;

/** The program's path. It is alone in its folder, which can therefore be an agent's `pathPrefix`. */
export const nftPath = (version: NftVersion) => join(rootOf(BUILDS[version]), 'launcher', 'nft');

export async function fetchNftBuilds(): Promise<void> {
  for (const build of Object.values(BUILDS)) {
    const root = await unpack(build);
    mkdirSync(join(root, 'launcher'), { recursive: true });
    writeFileSync(join(root, 'launcher', 'nft'), launcherScript(root, 'usr/sbin/nft'), { mode: 0o755 });
  }
}
