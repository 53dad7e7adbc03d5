/** The programs that the demo needs, and where they come from. */

export const KUBERNETES_VERSION = '1.34.3';

export type Tool =
  /** Installed with apt. Only for packages that start no service. `file` is for one that puts nothing on the PATH. */
  | { readonly from: 'apt'; readonly package: string; readonly file?: string }
  /** A Debian package that is unpacked into the cache, because installing it would start a server. */
  | { readonly from: 'deb'; readonly package: string }
  /** `released`: the Kubernetes project publishes it as a plain binary too. */
  | { readonly from: 'conda'; readonly package: string; readonly version?: string; readonly released?: boolean };

/** By the name of the program. */
export type Tools = Readonly<Record<string, Tool>>;

export const apt = (name: string, file?: string): Tool => ({ from: 'apt', package: name, file });
export const deb = (name: string): Tool => ({ from: 'deb', package: name });
export function kubernetes(name: string, version = KUBERNETES_VERSION): Tool {
  return { from: 'conda', package: name, version, released: true };
}

export const NAMESPACE_TOOLS: Tools = {
  unshare: apt('util-linux'),
  setpriv: apt('util-linux'),
  flock: apt('util-linux'),
  mount: apt('mount'),
  sysctl: apt('procps'),
  ip: apt('iproute2'),
  nft: apt('nftables'),
  conntrack: apt('conntrack'),
};

export const CONTROL_PLANE_TOOLS: Tools = {
  ...NAMESPACE_TOOLS,
  iptables: apt('iptables'),
  etcd: deb('etcd-server'),
  'kube-apiserver': kubernetes('kubernetes-server'),
  'kube-proxy': kubernetes('kubernetes-node'),
};
