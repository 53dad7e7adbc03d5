/**
 * A process started through `isolated` has its own network, mounts and process table:
 * it has no route to anywhere, and the kernel ends all that it started when it exits.
 */
import { readlinkSync } from 'node:fs';

/** A private tmpfs inside the isolation, gone with it. */
export const SCRATCH_DIR = '/run/sandbox';

const HOST_NETWORK_VARIABLE = 'SANDBOX_HOST_NETWORK';

// The shell stays as process 1 because it reaps orphans, which Node does not. The private /run is where `ip netns`
// keeps its names; it is shared so that a mount made later reaches processes that are already running.
const INIT_SCRIPT = `
  set -e
  mount -t tmpfs -o mode=755 sandbox /run
  mount --make-shared /run
  mkdir ${SCRATCH_DIR}
  ip link set lo up
  "$@" || exit $?`;

export interface IsolatedCommand {
  readonly file: string;
  readonly args: string[];
  readonly env: Record<string, string>;
}

/** Wraps a command so that it runs in fresh namespaces. An ordinary user becomes root in there, and only there. */
export function isolated(command: readonly string[]): IsolatedCommand {
  const asRoot = process.getuid?.() === 0 ? [] : ['--user', '--map-root-user'];
  const unshare = ['unshare', ...asRoot, '--net', '--mount', '--pid', '--mount-proc', '--fork', '--kill-child'];
  return {
    file: 'setpriv',
    args: ['--pdeathsig', 'KILL', ...unshare, 'sh', '-c', INIT_SCRIPT, 'sandbox', ...command],
    env: { [HOST_NETWORK_VARIABLE]: currentNetwork() },
  };
}

export function isIsolated(): boolean {
  const hostNetwork = process.env[HOST_NETWORK_VARIABLE];
  return hostNetwork !== undefined && hostNetwork !== currentNetwork();
}

export function assertIsolated(): void {
  if (!isIsolated()) {
    throw new Error("refusing to build a sandbox on the host's network; start this process through isolated()");
  }
}

function currentNetwork(): string {
  return readlinkSync('/proc/self/ns/net');
}
