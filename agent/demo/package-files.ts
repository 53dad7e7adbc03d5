import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** A file of the poolport package, whether this code runs from its sources or from the bundle. */
export function packageFile(path: string): string {
  let dir = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(dir, 'package.json'))) {
    if (dir === dirname(dir)) throw new Error(`cannot find ${path}: no package.json above ${import.meta.url}`);
    dir = dirname(dir);
  }
  return join(dir, path);
}

export const poolportPath = (): string => packageFile('dist/poolport.js');
