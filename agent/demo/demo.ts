import { execa } from 'execa';
import { isIsolated, isolated } from './isolation.ts';
import { Sandbox } from './sandbox.ts';
import { NEEDS } from './tools/catalog.ts';
import { ensureTools } from './tools/ensure.ts';
import { tour } from './tour.ts';

export interface DemoOptions {
  readonly kubernetes: boolean;
  readonly install: boolean;
}

/** Runs twice: on the host it gathers the tools and starts itself again in isolation, where it gives the tour. */
export async function demo({ kubernetes, install }: DemoOptions): Promise<number> {
  if (!isIsolated()) {
    await ensureTools(kubernetes ? NEEDS.controlPlane : NEEDS.sandbox, { install });
    const { file, args, env } = isolated([process.execPath, ...process.execArgv, ...process.argv.slice(1)]);
    const { exitCode = 1 } = await execa(file, args, { env, stdio: 'inherit', reject: false });
    return exitCode;
  }

  console.log(
    kubernetes
      ? 'Starting etcd, kube-apiserver and three nodes, each with kube-proxy and an agent, in network namespaces.'
      : 'Starting three nodes in network namespaces. Their agents read manifests and serve node ports themselves.',
  );
  const sandbox: Sandbox = await (kubernetes ? Sandbox.withControlPlane() : Sandbox.withManifests());
  try {
    await tour(sandbox, kubernetes ? { kubeProxy: 'nftables', flags: [] } : { flags: ['--serve', 'all'] });
    console.log('\nEvery packet agreed with the annotations.');
    return 0;
  } finally {
    await sandbox.close();
  }
}
