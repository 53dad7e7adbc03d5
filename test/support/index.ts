import { beforeEach } from 'vitest';
import { Sandbox } from './sandbox/sandbox.ts';

export { Daemon } from '../../agent/demo/daemon.ts';
export { request } from '../../agent/demo/http.ts';
export { isIsolated, isolated, SCRATCH_DIR } from '../../agent/demo/isolation.ts';
export { ApiError, pathOf } from '../../agent/demo/kubernetes/api-client.ts';
export { API_PORT, API_SERVER } from '../../agent/demo/kubernetes/control-plane.ts';
export * from '../../agent/demo/network/addresses.ts';
export { ECHO_PORT } from '../../agent/demo/network/echo.ts';
export { packageFile } from '../../agent/demo/package-files.ts';
export { ensureTools } from '../../agent/demo/tools/ensure.ts';
export { until } from '../../agent/demo/until.ts';
export { releasedFile, releasedProgram } from './released.ts';
export * from './sandbox/addresses.ts';
export { poolportPath } from './sandbox/agent-pod.ts';
export { AGENT_NAMESPACE, ControlPlane } from './sandbox/control-plane.ts';
export * from './sandbox/objects.ts';
export { monotonicMs } from './sandbox/prober-protocol.ts';
export { NEEDS } from './tools/catalog.ts';
export { nftPath } from './tools/nft.ts';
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
