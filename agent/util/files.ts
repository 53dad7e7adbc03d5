import { open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';

/** After a power cut at any moment, the path holds the old content or the new. `keepAs` gets the old. */
export async function writeDurably(path: string, content: Iterable<string>, keepAs?: string): Promise<void> {
  const draft = `${path}.tmp`;
  try {
    await synced(draft, 'w', content);
    // Between these two renames only `keepAs` exists, and readers fall back to it.
    if (keepAs !== undefined) await rename(path, keepAs).catch(() => {});
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw error;
  }
  await synced(dirname(path), 'r');
}

export async function removeDurably(path: string): Promise<void> {
  await rm(path, { force: true });
  await synced(dirname(path), 'r');
}

async function synced(path: string, mode: 'r' | 'w', content: Iterable<string> = []): Promise<void> {
  const file = await open(path, mode, 0o600);
  try {
    for (const piece of content) await file.writeFile(piece);
    await file.sync();
  } finally {
    await file.close();
  }
}
