// `npm run release -- IMAGE_REPOSITORY [FOLDER]`: writes the chart, the manifest and the packed command of a release.
// The chart and the manifest name the published image. It needs Helm, and publishes nothing.
import { createHash } from 'node:crypto';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { renderChart } from '../daemonset/render.js';

const [repository, folder = 'release'] = process.argv.slice(2);
if (!/^[a-z0-9][a-z0-9.:-]*(\/[a-z0-9._-]+)+$/.test(repository ?? '')) {
  console.error('name the image in lower case and without a tag: npm run release -- registry.example.com/poolport');
  process.exit(2);
}
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const files = { chart: `poolport-chart-${version}.tgz`, command: `poolport-${version}.tgz`, manifest: 'poolport.yaml' };
mkdirSync(folder, { recursive: true });

const scratch = mkdtempSync(join(tmpdir(), 'poolport-release-'));
try {
  const values = join(scratch, 'chart/values.yaml');
  cpSync('daemonset/chart', join(scratch, 'chart'), { recursive: true });
  writeFileSync(values, readFileSync(values, 'utf8').replace('repository: poolport', `repository: ${repository}`));
  execaSync('helm', ['package', join(scratch, 'chart'), '--destination', scratch]);
  // Helm and npm give their archives the same name.
  cpSync(join(scratch, `poolport-${version}.tgz`), join(folder, files.chart));
} finally {
  rmSync(scratch, { recursive: true });
}
writeFileSync(join(folder, files.manifest), renderChart(`--set=image.repository=${repository}`));
execaSync('npm', ['pack', '--pack-destination', folder]);

const checksum = (name) =>
  createHash('sha256')
    .update(readFileSync(join(folder, name)))
    .digest('hex');
writeFileSync(
  join(folder, 'SHA256SUMS'),
  Object.values(files)
    .map((name) => `${checksum(name)}  ${name}\n`)
    .join(''),
);
