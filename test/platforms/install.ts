/** Vitest's global set-up for this suite. It runs on the host, and gets only what the chosen test files need. */
import { basename } from 'node:path';
import { apt, deb } from '../../agent/demo/tools/catalog.ts';
import { ensureTools } from '../../agent/demo/tools/ensure.ts';
import { buildImage, GUESTS } from './guest/images.ts';
import { fetchKubernetes, OLDER_KUBERNETES } from './kubernetes-versions.ts';

const IMAGE_TOOLS = { depmod: apt('kmod'), cpio: apt('cpio'), mke2fs: apt('e2fsprogs') };
const EMULATORS = {
  amd64: { 'qemu-system-x86_64': deb('qemu-system-x86') },
  arm64: { 'qemu-system-aarch64': deb('qemu-system-arm') },
};

export default async function install(project) {
  const chosen = project.vitest.state
    .getPaths()
    .map((path) => basename(path, '.test.ts').replace(/-(ipvs|admission)$/, ''));
  for (const [name, { arch }] of Object.entries(GUESTS).filter(([name]) => chosen.includes(name))) {
    if (process.arch !== 'x64') throw new Error(`${name} takes its programs from this machine, which must be x86-64`);
    await ensureTools({ ...IMAGE_TOOLS, ...EMULATORS[arch] }, { install: true });
    await buildImage(name);
  }
  for (const version of Object.keys(OLDER_KUBERNETES)) {
    if (chosen.includes(`kubernetes-${version}`)) await fetchKubernetes(version);
  }
}
