// `npm run manifest`: writes the files that are derived from the chart and from the alert rules.
import { readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { execaSync } from 'execa';
import { parse } from 'yaml';

const path = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const header = (source) => `# Written by \`npm run manifest\` from ${source}. Do not edit.\n`;

// Helm sorts kinds that it does not know last, which would grant a right before the policy that confines it.
const FIRST = [
  'Namespace',
  'CustomResourceDefinition',
  'ValidatingAdmissionPolicy',
  'ValidatingAdmissionPolicyBinding',
];

/** The chart as one manifest for `kubectl apply`. */
export function renderChart(...helmArguments) {
  const { stdout } = execaSync('helm', [
    ...['template', 'poolport', path('chart'), '--namespace=poolport-system', '--kube-version=1.30.0'],
    ...['--set=createNamespace=true', ...helmArguments],
  ]);
  const documents = stdout
    .split(/^---\n# Source: .*\n/m)
    .map((text) => text.trim())
    .filter(Boolean)
    .map((text) => ({ text, kind: parse(text).kind }));
  const ordered = [
    ...FIRST.flatMap((first) => documents.filter(({ kind }) => kind === first)),
    ...documents.filter(({ kind }) => !FIRST.includes(kind)),
  ];
  return ordered.map(({ text }) => `${text}\n`).join('---\n');
}

/** What each derived file should hold, by path. */
export function derivedFiles() {
  return {
    [path('poolport.yaml')]: header('daemonset/chart') + renderChart(),
    // A chart cannot read files outside itself, and npm packs no symbolic links.
    [path('chart/alerts.yaml')]:
      header('dashboards/alerts.yaml') + readFileSync(path('../dashboards/alerts.yaml'), 'utf8'),
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  for (const [file, text] of Object.entries(derivedFiles())) writeFileSync(file, text);
}
