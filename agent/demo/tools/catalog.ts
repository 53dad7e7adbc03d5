/** The programs that the demo and each test suite need, and where they come from. */

export const KUBERNETES_VERSION = '1.34.3';

export interface DebianTool {
  readonly debian: string;
  /** The systemd unit that the package would start. */
  readonly unit?: string;
  /** A file that shows the package is there, for a package that puts nothing on the PATH. */
  readonly file?: string;
}

export interface CondaTool {
  readonly conda: string;
  /** Whether the Kubernetes project publishes it as a plain binary too. */
  readonly released?: boolean;
}

const kubernetes = (name: string): CondaTool => ({ conda: `${name}=${KUBERNETES_VERSION}`, released: true });

export const TOOLS = {
  unshare: { debian: 'util-linux' },
  setpriv: { debian: 'util-linux' },
  flock: { debian: 'util-linux' },
  nsenter: { debian: 'util-linux' },
  taskset: { debian: 'util-linux' },
  script: { debian: 'bsdutils' },
  mount: { debian: 'mount' },
  sysctl: { debian: 'procps' },
  ip: { debian: 'iproute2' },
  ss: { debian: 'iproute2' },
  nft: { debian: 'nftables' },
  conntrack: { debian: 'conntrack' },
  iptables: { debian: 'iptables' },
  perl: { debian: 'perl-base' },
  git: { debian: 'git' },
  etcd: { debian: 'etcd-server', unit: 'etcd' },
  prometheus: { debian: 'prometheus', unit: 'prometheus' },
  promtool: { debian: 'prometheus', unit: 'prometheus' },
  haproxy: { debian: 'haproxy', unit: 'haproxy' },
  turnserver: { debian: 'coturn', unit: 'coturn' },
  zookeeper: { debian: 'zookeeper', file: '/usr/share/java/zookeeper.jar' },
  containerd: { debian: 'containerd', unit: 'containerd' },
  wrk: { debian: 'wrk' },
  iperf3: { debian: 'iperf3', unit: 'iperf3' },
  runc: { debian: 'runc' },
  'cni-plugins': { debian: 'containernetworking-plugins', file: '/usr/lib/cni/portmap' },
  buildah: { debian: 'buildah' },
  mmdebstrap: { debian: 'mmdebstrap' },
  'kube-apiserver': kubernetes('kubernetes-server'),
  'kube-controller-manager': kubernetes('kubernetes-server'),
  'kube-scheduler': kubernetes('kubernetes-server'),
  'kube-proxy': kubernetes('kubernetes-node'),
  kubelet: kubernetes('kubernetes-node'),
  kubectl: kubernetes('kubernetes-client'),
  helm: { conda: 'kubernetes-helm' },
} satisfies Record<string, DebianTool | CondaTool>;

export type ToolName = keyof typeof TOOLS;

const sandbox: ToolName[] = ['unshare', 'setpriv', 'flock', 'mount', 'sysctl', 'ip', 'nft', 'conntrack'];
const controlPlane: ToolName[] = [...sandbox, 'iptables', 'etcd', 'kube-apiserver', 'kube-proxy'];

export const NEEDS = {
  sandbox,
  controlPlane,
  kernel: [...sandbox, 'nsenter', 'helm', 'kubectl', 'promtool', 'script'],
  cluster: [...controlPlane, 'nsenter', 'perl', 'kubectl', 'helm', 'prometheus', 'cni-plugins', 'script'],
  proofs: [...controlPlane, 'nsenter', 'perl', 'kubectl', 'helm', 'cni-plugins'],
  platforms: controlPlane,
  apps: [...controlPlane, 'haproxy', 'zookeeper', 'turnserver'],
  node: [
    ...controlPlane,
    'kube-controller-manager',
    'kube-scheduler',
    'kubelet',
    'kubectl',
    'helm',
    'containerd',
    'runc',
    'cni-plugins',
    'buildah',
    'mmdebstrap',
  ],
  package: [...controlPlane, 'git'],
  bench: [...controlPlane, 'haproxy', 'wrk', 'iperf3', 'taskset', 'ss'],
} satisfies Record<string, ToolName[]>;
