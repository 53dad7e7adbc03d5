// The set-up that `npm start` and `npm test` do on a machine that lacks a program.
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { existsSync, mkdtempSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { SCRATCH_DIR } from '../../agent/demo/isolation.ts';
import { apt, deb, kubernetes } from '../../agent/demo/tools/catalog.ts';
import { ensureTools } from '../../agent/demo/tools/ensure.ts';
import { downloadVerified } from '../../agent/demo/tools/release.ts';

const PROGRAM = '#!/bin/sh\necho hello\n';
const emptyDir = () => mkdtempSync(join(SCRATCH_DIR, 'tools-'));

afterEach(() => vi.unstubAllEnvs());

async function publish(checksumOf) {
  const checksum = createHash('sha256').update(checksumOf).digest('hex');
  const server = createServer(({ url }, response) => response.end(url.endsWith('.sha256') ? checksum : PROGRAM));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${server.address().port}/kubectl`;
}

test('a download that matches its checksum can be run', async () => {
  const path = join(emptyDir(), 'bin/kubectl');

  await downloadVerified(await publish(PROGRAM), path);

  expect((await execa(path)).stdout).toBe('hello');
});

test('a download that does not match is not kept', async () => {
  const path = join(emptyDir(), 'kubectl');

  await expect(downloadVerified(await publish('something else'), path)).rejects.toThrow('SHA-256');

  expect(existsSync(path)).toBe(false);
});

test('where it cannot install a package, it gives the command', async () => {
  vi.stubEnv('PATH', emptyDir());

  await expect(ensureTools({ etcd: deb('etcd-server'), git: apt('git') }, { install: false })).rejects.toThrow(
    /sudo apt-get update && sudo apt-get install --yes --no-install-recommends git$/,
  );
});

test('a server is never left to apt, which would start it', async () => {
  vi.stubEnv('PATH', emptyDir());
  vi.stubEnv('XDG_CACHE_HOME', emptyDir());

  await expect(ensureTools({ etcd: deb('etcd-server') }, { install: false })).rejects.toThrow(
    'missing etcd: add --install to download it',
  );
});

test('KUBE_BIN_DIR comes before the PATH', async () => {
  const dir = emptyDir();
  await downloadVerified(await publish(PROGRAM), join(dir, 'kubectl'));
  vi.stubEnv('PATH', process.env.PATH);
  vi.stubEnv('KUBE_BIN_DIR', dir);

  await ensureTools({ kubectl: kubernetes('kubernetes-client') }, { install: false });

  expect((await execa('kubectl')).stdout).toBe('hello');
});
