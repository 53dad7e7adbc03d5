// Bundles agent/ into dist/, which then needs no node_modules. Each command's code loads only when it runs.
import { chmodSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const root = dirname(dirname(fileURLToPath(import.meta.url)));
const dist = join(root, 'dist');
const entry = join(dist, 'poolport.js');
// The agent mostly waits, so memory counts for more than peak speed. Linux and macOS both have `env -S`.
// Without ICU's time zones, V8 asks libc. Older kernels cut this line at 127 bytes.
const SHEBANG =
  '#!/usr/bin/env -S MALLOC_ARENA_MAX=1 node --optimize-for-size --no-opt --no-maglev --no-icu-timezone-data\n';

/** Only `KubeConfig` is used. The client's generated API and its HTTP library would cost 30 MB of memory. */
const shakeKubernetesClient = {
  name: 'shake-kubernetes-client',
  setup(plugin) {
    const config = join(root, 'node_modules/@kubernetes/client-node/dist/config.js');
    plugin.onResolve({ filter: /^@kubernetes\/client-node$/ }, () => ({ path: config }));
    // The package does not declare itself free of side effects, which keeps unused files in.
    plugin.onResolve({ filter: /^\..*\.js$/ }, ({ path, importer, resolveDir }) =>
      importer.includes('@kubernetes/client-node') ? { path: join(resolveDir, path), sideEffects: false } : undefined,
    );
    plugin.onResolve({ filter: /^node-fetch$/ }, ({ path }) => ({ path, namespace: 'global-fetch' }));
    plugin.onLoad({ filter: /./, namespace: 'global-fetch' }, () => ({
      contents: 'export function Headers(init) { return new globalThis.Headers(init); } export default fetch;',
    }));
  },
};

/** Importing one of Node's modules runs all its lazy getters, which load WebSocket, WebCrypto and more. */
const requireBuiltins = {
  name: 'require-builtins',
  setup(plugin) {
    plugin.onResolve({ filter: /^(node:)?(http|crypto|util|fs|process|buffer|net|tls)$/ }, ({ path, kind }) =>
      kind === 'import-statement' ? { path: path.replace('node:', ''), namespace: 'builtin' } : undefined,
    );
    plugin.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = require('node:${path}');`,
    }));
  },
};

const { outputFiles, metafile } = await build({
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
  // Its CommonJS build loads its parts in a way that a bundler cannot follow.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  plugins: [shakeKubernetesClient, requireBuiltins],
  write: false,
  metafile: true,
  logLevel: 'warning',
});

/** The package installs no libraries, so it must carry the licences of those in the bundle. */
function licences() {
  const bundled = Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
  const folders = new Set(bundled.flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []));
  const notices = [...folders].sort().map((folder) => {
    const read = (file) => readFileSync(join(root, folder, file), 'utf8');
    const { name, version, license } = JSON.parse(read('package.json'));
    const texts = readdirSync(join(root, folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
    return [`${name} ${version} (${license})`, ...texts.map(read)].join('\n\n');
  });
  return notices.join('\n\n----\n\n');
}
outputFiles.push({ path: join(dist, 'LICENSES.txt'), text: licences() });

// Chunks first and each by rename, so that a command that is starting never meets half a build.
mkdirSync(dist, { recursive: true });
for (const { path, text } of outputFiles.toSorted((a, b) => (a.path === entry) - (b.path === entry))) {
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, path === entry ? SHEBANG + text : text);
  if (path === entry) chmodSync(draft, 0o755);
  renameSync(draft, path);
}
for (const name of readdirSync(dist)) {
  if (!outputFiles.some(({ path }) => path === join(dist, name))) rmSync(join(dist, name), { force: true });
}
