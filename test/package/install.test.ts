// The package as a user gets it: installed far from this checkout, with none of its development tools.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { poolportPath } from '../../agent/demo/agent.ts';
import { packageFile } from '../../agent/demo/package-files.ts';

const checkout = packageFile('.');
const scratch = mkdtempSync(join(tmpdir(), 'poolport-package-'));
afterAll(() => rmSync(scratch, { recursive: true }));

const CLUSTER = `
kind: Node
apiVersion: v1
metadata: { name: edge-1, labels: { apps.openyurt.io/nodepool: hangzhou } }
---
kind: Node
apiVersion: v1
metadata: { name: edge-2, labels: { apps.openyurt.io/nodepool: beijing } }
---
kind: Service
apiVersion: v1
metadata: { name: shop, annotations: { nodeport.openyurt.io/listen: hangzhou } }
spec: { type: NodePort, ports: [{ port: 80, nodePort: 30080 }] }
`;

const sources = {
  'npm pack': async () => {
    const { stdout } = await execa('npm', ['pack', '--silent', '--pack-destination', scratch], { cwd: checkout });
    return join(scratch, stdout.split('\n').at(-1));
  },
  // This installs the last commit, not the working tree.
  'a git URL': async () => `git+file://${checkout}`,
};

describe.each(Object.keys(sources))('installed from %s', (source) => {
  const cwd = mkdtempSync(join(scratch, 'user-'));
  const poolport = (args) => execa(join(cwd, 'node_modules/.bin/poolport'), args, { cwd, reject: false });

  beforeAll(async () => {
    writeFileSync(join(cwd, 'package.json'), '{}');
    await execa('npm', ['install', await sources[source]()], { cwd });
  }, 600_000);

  test('poolport plan reads manifests', async () => {
    writeFileSync(join(cwd, 'cluster.yaml'), CLUSTER);

    const { exitCode, stdout } = await poolport(['plan', '-f', 'cluster.yaml']);

    expect(exitCode).toBe(0);
    expect(stdout).toMatch(/30080.*(open.*closed|closed.*open)/);
  });

  test('poolport demo gives its tour', async () => {
    const { exitCode, stdout, stderr } = await poolport(['demo']);

    expect({ exitCode, stderr }).toEqual({ exitCode: 0, stderr: '' });
    expect(stdout).toMatch(/edge-1 +hangzhou +open +closed/);
    expect(stdout).toContain('Every packet agreed');
  });
});

describe('the demo', () => {
  // Here, and not among the cluster tests, because it has to start on the host to make its own namespaces.
  test('gives the same tour beside kube-proxy', async () => {
    const { stdout } = await execa(poolportPath(), ['demo', '--kubernetes']);

    expect(stdout).toContain('Every packet agreed');
  });

  test('fails when a packet disagrees', async () => {
    // Its agents inherit this, and close what the tour expects to be open on the node in no pool.
    const env = { POOLPORT_ORPHAN_NODES: 'closed' };

    const { exitCode, stdout } = await execa(poolportPath(), ['demo'], { env, reject: false });

    expect(exitCode).toBe(1);
    expect(stdout).toMatch(/edge-3 .* closed \(expected open\)/);
  });
});
