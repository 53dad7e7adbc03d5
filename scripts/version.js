// Run by `npm version`, which has just changed package.json: gives the chart and the manifest the same version.
import { readFileSync, writeFileSync } from 'node:fs';
import { execaSync } from 'execa';

const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const PLACES = {
  'daemonset/chart/Chart.yaml': /(?<=^(?:version|appVersion): ).+/gm,
  'daemonset/poolport.yaml': /(?<=app\.kubernetes\.io\/version: "|image: poolport:)[^"\n]+/g,
};

for (const [file, place] of Object.entries(PLACES))
  writeFileSync(file, readFileSync(file, 'utf8').replace(place, version));
// npm commits what is staged.
if (process.env.npm_config_git_tag_version === undefined) execaSync('git', ['add', ...Object.keys(PLACES)]);
