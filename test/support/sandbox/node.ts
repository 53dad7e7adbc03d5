import { join } from 'node:path';
import type { Daemon } from '../../../agent/demo/daemon.ts';
import { type KubeProxyMode, startKubeProxy } from '../../../agent/demo/kubernetes/kube-proxy.ts';
import { type DualStack, lanAddresses, podAddresses, podCidrs } from '../../../agent/demo/network/addresses.ts';
import { ECHO_PORT } from '../../../agent/demo/network/echo.ts';
import { addressCommands, connectNode, connectPod } from '../../../agent/demo/network/topology.ts';
import { secondaryAddresses } from './addresses.ts';
import { Agent } from './agent.ts';
import type { Cluster } from './cluster.ts';
import { ControlPlane } from './control-plane.ts';
import { Host } from './host.ts';
import { type KubeObject, nodeObject, POOL_LABEL, type Strings } from './objects.ts';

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

  async connect(): Promise<void> {
    await connectNode(this);
    await this.configure(addressCommands(this.secondary, 'eth0'));
  }

  async addPod(
    name: string,
    { ports = [ECHO_PORT], index = this.#nextPod }: SandboxPodOptions = {},
  ): Promise<SandboxPod> {
    this.#nextPod = Math.max(this.#nextPod, index + 1);
    const pod = new SandboxPod(name, this, index);
    await connectPod(pod, index, this);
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
