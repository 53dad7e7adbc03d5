// Bundles agent/ into dist/, which then needs no node_modules. Each command's code loads only when it runs.
import { chmodSync, mkdirSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = dirname(dirname(fileURLToPath(import.meta.url)));
const dist = join(root, 'dist');
const entry = join(dist, 'poolport.js');
const SHEBANG = '#!/usr/bin/env -S node --optimize-for-size\n';
const HOUR_MS = 3_600_000;

/** The client declares no `sideEffects`, so its generated API, 20 MB of memory that we never use, would stay in. */
const shakeKubernetesClient = {
  name: 'shake-kubernetes-client',
  setup(plugin) {
    plugin.onResolve({ filter: /^\./ }, ({ path, importer, resolveDir }) =>
      importer.includes('@kubernetes/client-node') && path.endsWith('.js')
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    );
    plugin.onResolve({ filter: /^@kubernetes\/client-node$/ }, () => ({
      path: join(root, 'node_modules/@kubernetes/client-node/dist/config.js'),
    }));
  },
};

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: { poolport: 'agent/main.ts' },
  outdir: dist,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  minifyWhitespace: true,
  lineLimit: 200,
  // The CommonJS dependencies call `require` for Node's own modules.
  banner: {
    js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
  plugins: [shakeKubernetesClient],
  write: false,
  logLevel: 'warning',
});

// Chunks first and each by rename, so that a command that is starting never meets half a build.
mkdirSync(dist, { recursive: true });
for (const { path, text } of outputFiles.toSorted((a, b) => (a.path === entry) - (b.path === entry))) {
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, path === entry ? SHEBANG + text : text);
  if (path === entry) chmodSync(draft, 0o755);
  renameSync(draft, path);
}
for (const path of readdirSync(dist).map((name) => join(dist, name))) {
  if (Date.now() - (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0) > HOUR_MS) rmSync(path, { force: true });
}
