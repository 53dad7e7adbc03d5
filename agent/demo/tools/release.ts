import { createHash } from 'node:crypto';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';

export function releaseUrl(program: string, version: string): string {
  const arch = process.arch === 'x64' ? 'amd64' : process.arch;
  return `https://dl.k8s.io/release/v${version}/bin/linux/${arch}/${program}`;
}

/** Saves a program, if it matches the checksum that is published beside it. */
export async function downloadVerified(url: string, destination: string): Promise<void> {
  const [program, checksum] = await Promise.all([download(url), download(`${url}.sha256`)]);
  const [expected] = checksum.toString().trim().split(/\s/);
  const actual = createHash('sha256').update(program).digest('hex');
  if (actual !== expected) throw new Error(`${url} has the SHA-256 ${actual}, not the published ${expected}`);
  const draft = `${destination}.${process.pid}`;
  await mkdir(dirname(destination), { recursive: true });
  await writeFile(draft, program, { mode: 0o755 });
  await rename(draft, destination);
}

async function download(url: string): Promise<Buffer> {
  const response = await fetch(url).catch((error: Error) => {
    throw new Error(`cannot download ${url}: ${error.cause ?? error.message}`);
  });
  if (!response.ok) throw new Error(`cannot download ${url}: status ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}
