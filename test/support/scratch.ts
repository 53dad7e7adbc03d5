import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Vitest's global set-up: one folder holds the scratch folders of a run, and goes when the run ends. */
export default function makeScratch(project) {
  const folder = mkdtempSync(join(tmpdir(), 'poolport-test-'));
  project.provide('scratch', folder);
  return () => rmSync(folder, { recursive: true, force: true });
}
