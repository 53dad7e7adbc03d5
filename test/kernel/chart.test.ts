import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { derivedFiles, renderChart } from '../../daemonset/render.js';

const render = (...settings) =>
  parseAllDocuments(renderChart(...settings.map((setting) => `--set=${setting}`))).map((document) => document.toJS());
const podOf = (objects) => objects.find(({ kind }) => kind === 'DaemonSet').spec.template.spec;
const settingsOf = (objects) =>
  Object.fromEntries(podOf(objects).containers[0].env.map(({ name, value }) => [name, value]));
const rightsOf = (objects) =>
  objects
    .flatMap(({ rules }) => rules ?? [])
    .flatMap(({ resources, verbs }) => resources.map((resource) => `${resource}: ${verbs.join(' ')}`))
    .sort();
const namesOf = (objects) => objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`);

test('the rendered files are up to date (if not: npm run manifest)', () => {
  for (const [file, text] of Object.entries(derivedFiles())) expect(readFileSync(file, 'utf8'), file).toBe(text);
});

test('the chart and the package have one version', () => {
  const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
  expect(parse(readFileSync('daemonset/chart/Chart.yaml', 'utf8'))).toMatchObject({ version, appVersion: version });
});

describe('rights', () => {
  test('by default the agent reads four kinds, reports Events and patches pods', () => {
    expect(rightsOf(render())).toEqual([
      'endpointslices: list watch',
      'events: create get patch',
      'nodes: list watch',
      'pods: list watch',
      'pods: patch',
      'services: list watch',
    ]);
  });

  test('the policy is applied before the right that it confines', () => {
    expect(namesOf(render()).filter((name) => name.endsWith('/poolport-publish'))).toEqual([
      'ValidatingAdmissionPolicy/poolport-publish',
      'ValidatingAdmissionPolicyBinding/poolport-publish',
      'ClusterRole/poolport-publish',
      'ClusterRoleBinding/poolport-publish',
    ]);
  });

  test('switching publishing off takes away the right to write to pods', () => {
    const objects = render('publish.enabled=false');
    expect(rightsOf(objects).filter((right) => right.startsWith('pods'))).toEqual(['pods: list watch']);
    expect(settingsOf(objects).POOLPORT_PUBLISH_RANGE).toBe('off');
  });

  test('without hostPorts too, the agent cannot even read pods', () => {
    const objects = render('publish.enabled=false', 'hostPorts.enabled=false');
    expect(rightsOf(objects).filter((right) => right.startsWith('pods'))).toEqual([]);
    expect(settingsOf(objects).POOLPORT_HOST_PORTS).toBe('off');
  });
});

describe('values', () => {
  test('a bare off, which YAML reads as false, means off', () => {
    expect(settingsOf(render('mode=false', 'guardRange=false'))).toMatchObject({
      POOLPORT_MODE: 'off',
      POOLPORT_GUARD_RANGE: 'off',
    });
  });

  test('protected ports become the flag’s comma list', () => {
    expect(settingsOf(render('protectedPorts={22,6443/tcp,10248-10259}')).POOLPORT_PROTECTED_PORTS).toBe(
      '22,6443/tcp,10248-10259',
    );
  });

  test('another HTTP port moves the listener and the probes together', () => {
    const objects = render('httpPort=9800');
    expect(settingsOf(objects).POOLPORT_HTTP_ADDRESS).toBe(':9800');
    expect(podOf(objects).containers[0]).toMatchObject({
      ports: [{ name: 'http', containerPort: 9800 }],
      readinessProbe: { httpGet: { port: 'http' } },
      livenessProbe: { httpGet: { port: 'http' } },
    });
  });

  test.each([
    ['mode=enforced', 'mode'],
    ['guardRange=30000', 'guardRange'],
    ['publish.enable=false', 'enable'],
    ['httpPort=70000', 'httpPort'],
    ['stateDir=poolport', 'stateDir'],
    ['updateStrategy.rollingUpdate.maxSurge=1', 'maxSurge'],
  ])('%s is refused by name', (setting, name) => {
    expect(() => render(setting)).toThrow(new RegExp(`specifications of the schema[^]*${name}`));
  });
});
