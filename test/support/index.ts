import { beforeEach } from 'vitest';
import { Sandbox } from '../../agent/demo/sandbox.ts';

export { poolportPath } from '../../agent/demo/agent.ts';
export { Daemon } from '../../agent/demo/daemon.ts';
export { request } from '../../agent/demo/http.ts';
export { isIsolated, isolated, SCRATCH_DIR } from '../../agent/demo/isolation.ts';
export { ApiError, pathOf } from '../../agent/demo/kubernetes/api-client.ts';
export * from '../../agent/demo/kubernetes/control-plane.ts';
export * from '../../agent/demo/kubernetes/objects.ts';
export * from '../../agent/demo/network/addresses.ts';
export { monotonicMs } from '../../agent/demo/network/prober-protocol.ts';
export { packageFile } from '../../agent/demo/package-files.ts';
export { NEEDS } from '../../agent/demo/tools/catalog.ts';
export { ensureTools } from '../../agent/demo/tools/ensure.ts';
export { until } from '../../agent/demo/until.ts';
export { Sandbox };

export const LISTEN = 'nodeport.openyurt.io/listen';
export const UDP = { protocol: 'udp' } as const;

/** Call at the top of a file: `const sandbox = await useSandbox(Sandbox.withControlPlane())`. */
export async function useSandbox<S extends Sandbox>(starting: Promise<S>): Promise<S> {
  const sandbox = await starting;
  beforeEach(({ onTestFailed }) => {
    onTestFailed(() => {
      for (const { name, agent } of sandbox.nodes) {
        if (agent.started) console.error(`Last log lines of the agent on ${name}:\n${agent.process.tail(15)}`);
      }
    });
  });
  return sandbox;
}
