import { join } from 'node:path';
import { Agent } from './agent.ts';
import type { Daemon } from './daemon.ts';
import type { Cluster } from './kubernetes/cluster.ts';
import { ControlPlane } from './kubernetes/control-plane.ts';
import { type KubeProxyMode, startKubeProxy } from './kubernetes/kube-proxy.ts';
import { ECHO_PORT, type KubeObject, nodeObject, POOL_LABEL, type Strings } from './kubernetes/objects.ts';
import {
  type DualStack,
  GATEWAY,
  lanAddresses,
  podAddresses,
  podCidrs,
  secondaryAddresses,
} from './network/addresses.ts';
import { addressCommands, Host } from './network/host.ts';

const POD_BRIDGE = 'cni0';
const FIRST_POD = 2;

export interface SandboxPodOptions {
  /** Where its TCP and UDP echo servers listen. */
  readonly ports?: readonly number[];
  /** The last part of its addresses, from 2 to 254; the next unused one unless given. */
  readonly index?: number;
}

/** A pod's network and echo servers. Its API object, if it needs one, is `podObject(pod)`. */
export class SandboxPod extends Host {
  readonly node: SandboxNode;
  readonly index: number;

  constructor(name: string, node: SandboxNode, index: number) {
    super(name, podAddresses(node.index, index), `${node.name}.${name}`);
    this.node = node;
    this.index = index;
  }

  override async remove(): Promise<void> {
    this.node.pods.delete(this);
    await super.remove();
  }
}

/** A Kubernetes node without a kubelet: a router between the shared link and a bridge of pods. */
export class SandboxNode extends Host {
  readonly index: number;
  /** Addresses that the node holds but its Node object does not list. */
  readonly secondary: DualStack;
  /** The node's addresses on its pod bridge. */
  readonly podGateway: DualStack;
  readonly podCidrs: DualStack;
  readonly pods = new Set<SandboxPod>();
  /** Not running until it is started. */
  readonly agent: Agent;
  readonly #cluster: Cluster;
  #nextPod = FIRST_POD;

  constructor(name: string, index: number, cluster: Cluster, dir: string) {
    super(name, lanAddresses(index));
    this.index = index;
    this.secondary = secondaryAddresses(index);
    this.podGateway = podAddresses(index, 1);
    this.podCidrs = podCidrs(index);
    this.agent = new Agent(this, cluster, join(dir, 'nodes', name));
    this.#cluster = cluster;
  }

  /** The Node object with no labels of its own; enough to name it to `label` or `delete`. */
  get object(): KubeObject {
    return nodeObject(this.name, {}, this.addresses, this.podCidrs);
  }

  /** Creates the Node object, or resets its labels to these. */
  register(pool: string | undefined, labels: Strings = {}): Promise<void> {
    const allLabels = { ...(pool && { [POOL_LABEL]: pool }), ...labels };
    return this.#cluster.apply(nodeObject(this.name, allLabels, this.addresses, this.podCidrs));
  }

  async connect(lanBridge: string): Promise<void> {
    await this.plugIn({ bridge: lanBridge, port: `host${this.index}`, gateway: GATEWAY });
    await this.configure([
      ...addressCommands(this.secondary, 'eth0'),
      ...bridgeCommands(POD_BRIDGE),
      ...addressCommands(this.podGateway, POD_BRIDGE),
    ]);
    await this.sysctl(
      'net.ipv4.ip_forward=1',
      'net.ipv6.conf.all.forwarding=1',
      // As on a real node: a reply between two pods on the bridge has to pass conntrack to be translated back.
      'net.bridge.bridge-nf-call-iptables=1',
      'net.bridge.bridge-nf-call-ip6tables=1',
    );
  }

  async addPod(
    name: string,
    { ports = [ECHO_PORT], index = this.#nextPod }: SandboxPodOptions = {},
  ): Promise<SandboxPod> {
    this.#nextPod = Math.max(this.#nextPod, index + 1);
    const pod = new SandboxPod(name, this, index);
    await pod.plugIn({ upstream: this, bridge: POD_BRIDGE, port: `pod${index}`, gateway: this.podGateway });
    this.pods.add(pod);
    if (ports.length > 0) await pod.listen(ports);
    return pod;
  }

  /** `undefined` leaves the node in no pool. */
  moveTo(pool: string | undefined): Promise<void> {
    return this.#cluster.label(this.object, { [POOL_LABEL]: pool ?? null });
  }

  startKubeProxy(mode: KubeProxyMode, flags?: readonly string[], timeoutMs?: number): Promise<Daemon> {
    if (!(this.#cluster instanceof ControlPlane)) throw new Error('kube-proxy needs Sandbox.withControlPlane()');
    return startKubeProxy(this, this.#cluster.kubeProxyKubeconfig, mode, flags, timeoutMs);
  }

  /** Runs nft on one line or many, such as `list table inet poolport`. */
  nft(script: string): Promise<string> {
    return this.run('nft', script);
  }

  /** A power cut: programs, rules and tracked flows are lost, files stay. Pods keep running; nothing is restarted. */
  async reboot(): Promise<void> {
    await this.killAll();
    await this.nft('flush ruleset');
    await this.run('conntrack', '--flush');
    this.agent.newBootId();
  }

  override async remove(): Promise<void> {
    await Promise.all([...this.pods].map((pod) => pod.remove()));
    await super.remove();
  }
}

/** A bridge takes the lowest address among its ports unless it has its own, and neighbours would miss the change. */
export function bridgeCommands(name: string): string[] {
  return [`link add ${name} address 02:00:00:00:00:01 type bridge mcast_snooping 0`, `link set ${name} up`];
}
