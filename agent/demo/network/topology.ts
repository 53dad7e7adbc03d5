/**
 * Connects namespaces into a small cluster. A node is a router between the shared link and its own bridge of pods.
 *
 *       this process, etcd, kube-apiserver
 *                      │
 *            ┌─────── lan ───────┐
 *     node: agent, kube-proxy   node ...
 *            │
 *       ┌── cni0 ──┐
 *      pod        pod
 */
import { execa } from 'execa';
import { assertIsolated } from '../isolation.ts';
import { type DualStack, FAMILIES, GATEWAY, PREFIX_LENGTH, podAddresses, podCidrs } from './addresses.ts';
import { ipBatch, type Namespace } from './namespace.ts';

export const LAN_BRIDGE = 'lan';
const POD_BRIDGE = 'cni0';
const EVERYWHERE = { IPv4: '0.0.0.0/0', IPv6: '::/0' };

const SYSCTLS = [
  // Addresses must work at once.
  'net.ipv6.conf.all.accept_dad=0',
  'net.ipv6.conf.default.accept_dad=0',
  // A refusal that the kernel rate-limits would look like a time-out.
  'net.ipv4.icmp_ratemask=0',
  'net.ipv6.icmp.ratemask=0',
  'net.ipv6.icmp.ratelimit=0',
  // A new namespace inherits these from the machine.
  'net.ipv4.ip_forward=0',
  'net.ipv4.conf.all.rp_filter=0',
  'net.ipv4.conf.default.rp_filter=0',
];

/** `index` is the last part of the node's addresses, and selects its pod CIDRs. */
export type NodeNamespace = Namespace & { readonly index: number };

export async function createLan(): Promise<void> {
  assertIsolated();
  await execa('sysctl', ['--quiet', '--ignore', '--write', ...SYSCTLS]);
  await ipBatch([...bridgeCommands(LAN_BRIDGE), ...addressCommands(GATEWAY, LAN_BRIDGE)]);
}

export function connectToLan(host: Namespace, index: number): Promise<void> {
  return plugIn(host, { bridge: LAN_BRIDGE, port: `host${index}`, gateway: GATEWAY });
}

export async function connectNode(node: NodeNamespace): Promise<void> {
  await connectToLan(node, node.index);
  await node.configure([...bridgeCommands(POD_BRIDGE), ...addressCommands(podAddresses(node.index, 1), POD_BRIDGE)]);
  await node.sysctl(
    'net.ipv4.ip_forward=1',
    'net.ipv6.conf.all.forwarding=1',
    // As on a real node: a reply between two pods on the bridge has to pass conntrack to be translated back.
    'net.bridge.bridge-nf-call-iptables=1',
    'net.bridge.bridge-nf-call-ip6tables=1',
  );
}

export function connectPod(pod: Namespace, index: number, node: NodeNamespace): Promise<void> {
  return plugIn(pod, { upstream: node, bridge: POD_BRIDGE, port: `pod${index}`, gateway: podAddresses(node.index, 1) });
}

export function routeToPods(from: Namespace, node: NodeNamespace): Promise<void> {
  return from.configure(routeCommands(podCidrs(node.index), node.addresses));
}

/** Creates the namespace, with an `eth0` whose other end is `port`, in `upstream` or in this process. */
export async function plugIn(
  host: Namespace,
  link: { bridge?: string; port: string; upstream?: Namespace; gateway: DualStack },
): Promise<void> {
  await execa('ip', ['netns', 'add', host.namespace]);
  await host.sysctl(...SYSCTLS);
  const createLink = [
    `link add ${link.port} type veth peer name eth0 netns ${host.namespace}`,
    `link set ${link.port}${link.bridge ? ` master ${link.bridge}` : ''} up`,
    ...(link.bridge === POD_BRIDGE ? [`link set ${link.port} type bridge_slave hairpin on`] : []),
  ];
  await ipBatch(createLink, link.upstream?.namespace);
  await host.configure([
    'link set lo up',
    'link set eth0 up',
    ...addressCommands(host.addresses, 'eth0'),
    ...routeCommands(EVERYWHERE, link.gateway),
  ]);
}

export function addressCommands(addresses: DualStack, link: string): string[] {
  return FAMILIES.map((family) => {
    const flags = family === 'IPv6' ? ' nodad' : '';
    return `address add ${addresses[family]}/${PREFIX_LENGTH[family]} dev ${link}${flags}`;
  });
}

export function routeCommands(cidrs: DualStack, via: DualStack): string[] {
  return FAMILIES.map((family) => `route replace ${cidrs[family]} via ${via[family]}`);
}

/** Without an address of its own, a bridge takes its lowest port's, and neighbours would miss each change. */
function bridgeCommands(name: string): string[] {
  return [`link add ${name} address 02:00:00:00:00:01 type bridge mcast_snooping 0`, `link set ${name} up`];
}
