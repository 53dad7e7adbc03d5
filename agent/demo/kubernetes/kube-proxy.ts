import type { Daemon } from '../daemon.ts';
import { CLUSTER_CIDRS, FAMILIES } from '../network/addresses.ts';
import type { Namespace } from '../network/namespace.ts';

export type KubeProxyMode = 'nftables' | 'iptables' | 'ipvs';

/** Starts the real kube-proxy and waits for its first sync. Later flags override earlier ones. */
export async function startKubeProxy(
  node: Namespace,
  kubeconfig: string,
  mode: KubeProxyMode,
  flags: readonly string[] = [],
  timeoutMs?: number,
): Promise<Daemon> {
  const proxy = node.start([...kubeProxyCommand(node.name, kubeconfig, mode), ...flags]);
  await proxy.until('its first sync', () => hasSynced(proxy.lines), timeoutMs);
  return proxy;
}

export function kubeProxyCommand(nodeName: string, kubeconfig: string, mode: KubeProxyMode): string[] {
  return [
    'kube-proxy',
    `--kubeconfig=${kubeconfig}`,
    `--hostname-override=${nodeName}`,
    `--proxy-mode=${mode}`,
    `--cluster-cidr=${CLUSTER_CIDRS.IPv4},${CLUSTER_CIDRS.IPv6}`,
    // Both modes read this flag. Its default, a second, would be most of a test's time.
    '--iptables-min-sync-period=0',
    // These settings belong to the machine, not to a namespace.
    '--conntrack-max-per-core=0',
    '--conntrack-tcp-timeout-established=0',
    '--conntrack-tcp-timeout-close-wait=0',
    '--oom-score-adj=0',
    '--v=2',
  ];
}

export function hasSynced(log: readonly string[]): boolean {
  const syncs = log.filter((line) => /SyncProxyRules complete/i.test(line));
  // Older versions do not say which family a sync was for.
  if (!syncs.some((line) => line.includes('ipFamily'))) return syncs.length >= FAMILIES.length;
  return FAMILIES.every((family) => syncs.some((line) => line.includes(family)));
}
