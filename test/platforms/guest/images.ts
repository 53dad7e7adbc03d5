/** Builds what QEMU boots: a Debian release with its own kernel, and in /opt the programs of poolport's image. */
import { createHash } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { execa } from 'execa';
import { cacheDir, fetchTool } from '../../../agent/demo/tools/ensure.ts';
import { launcherScript, type Packages, unpack } from '../../support/tools/debian-releases.ts';

export const GUESTS = {
  'linux-5.10': { release: 'bullseye', arch: 'amd64' },
  'linux-6.1': { release: 'bookworm', arch: 'amd64' },
  'linux-6.12': { release: 'trixie', arch: 'amd64' },
  arm64: { release: 'trixie', arch: 'arm64' },
} satisfies Record<string, Pick<Packages, 'release' | 'arch'>>;

export type GuestName = keyof typeof GUESTS;

const SYSTEM = `base-files busybox-static coreutils dash grep sed util-linux mount procps perl-base kmod systemd
  iproute2 iptables ipset nftables conntrack socat libstdc++6`.split(/\s+/);
const BOOT_MODULES = ['virtio_pci', 'virtio_blk', 'virtio_console', 'crc32c_generic', 'ext4'];

// The initramfs mounts the system's disk and the test's, then hands over to a script on the test's.
const INIT = `#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod "$module" || true; done
/busybox mkdir -p /root /dev
/busybox mount -t devtmpfs dev /dev
/busybox mount -t ext4 /dev/vda /root
/busybox mount -t ext4 /dev/vdb /root/srv
/busybox mount --move /dev /root/dev
exec /busybox switch_root /root /bin/sh /srv/init.sh
`;

/** The folder with `kernel`, `initramfs` and `system.img`. Editing this file makes a new one. */
export function imageDir(name: GuestName): string {
  const recipe = createHash('sha256')
    .update(readFileSync(import.meta.filename))
    .digest('hex');
  return join(cacheDir(), 'guests', name, recipe.slice(0, 12));
}

export async function buildImage(name: GuestName): Promise<void> {
  if (existsSync(imageDir(name))) return;
  const { release, arch } = GUESTS[name];
  // conda-forge has the image's Node for amd64. For arm64 we take Debian's.
  const packages = [...SYSTEM, `linux-image-${arch}`, ...(arch === 'arm64' ? ['nodejs'] : [])];
  const root = await unpack({ name: 'guest', release, arch, packages });
  const draft = join(dirname(imageDir(name)), 'draft');
  try {
    rmSync(dirname(draft), { recursive: true, force: true });
    mkdirSync(draft, { recursive: true });
    await addImagePrograms(root, arch);
    for (const dir of ['srv', 'dev', 'proc', 'sys', 'run']) mkdirSync(join(root, dir), { recursive: true });
    const [version = ''] = readdirSync(join(root, 'lib/modules'));
    await execa('depmod', ['--basedir', root, version]);
    await buildInitramfs(root, version, draft);
    cpSync(join(root, `boot/vmlinuz-${version}`), join(draft, 'kernel'));
    await execa('mke2fs', ['-q', '-t', 'ext4', '-O', '^has_journal', '-d', root, join(draft, 'system.img'), '2G']);
    renameSync(draft, imageDir(name));
  } finally {
    rmSync(root, { recursive: true });
  }
}

async function addImagePrograms(root: string, arch: Packages['arch']): Promise<void> {
  const packages = ['nftables', 'conntrack', 'iproute2'];
  const programs = await unpack({ name: 'image', release: 'bookworm', arch, packages });
  mkdirSync(join(root, 'opt/bin'), { recursive: true });
  await execa('cp', ['--archive', programs, join(root, 'opt/image')]);
  for (const program of ['usr/sbin/nft', 'usr/sbin/conntrack', 'bin/ip']) {
    const script = launcherScript(programs, program).replaceAll(programs, '/opt/image');
    writeFileSync(join(root, 'opt/bin', basename(program)), script, { mode: 0o755 });
  }
  if (arch === 'arm64') return;
  const node = await fetchTool('node', { from: 'conda', package: 'nodejs', version: '24' });
  await execa('cp', ['--archive', dirname(dirname(node)), join(root, 'opt/node')]);
}

async function buildInitramfs(root: string, version: string, destination: string): Promise<void> {
  const dir = join(destination, 'files');
  mkdirSync(join(dir, 'modules'), { recursive: true });
  const query = ['--dirname', root, '--set-version', version, '--config', '/dev/null', '--show-depends', '--all'];
  const { stdout } = await execa('modprobe', [...query, ...BOOT_MODULES]);
  for (const [index, path] of [...new Set(stdout.match(/(?<=^insmod )\S+/gm))].entries()) {
    cpSync(path, join(dir, 'modules', `${100 + index}-${basename(path)}`));
  }
  cpSync(join(root, 'bin/busybox'), join(dir, 'busybox'), { dereference: true });
  writeFileSync(join(dir, 'init'), INIT, { mode: 0o755 });
  const input = readdirSync(dir, { recursive: true }).sort().join('\n');
  await execa('cpio', ['--create', '--format=newc', '--file=../initramfs'], { cwd: dir, input });
  rmSync(dir, { recursive: true });
}
