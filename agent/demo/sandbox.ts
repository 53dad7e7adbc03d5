/**
 * A small cluster made of network namespaces, shared by the demo, the tests and the benchmark.
 *
 *                  this process, etcd, kube-apiserver
 *                                 │
 *        ┌───────────────────┬── lan ────────────┐
 *     client          node: agent, kube-proxy   node ...
 *                            │
 *                      ┌── cni0 ──┐
 *                     pod        pod
 */
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { assertIsolated, SCRATCH_DIR } from './isolation.ts';
import type { Cluster } from './kubernetes/cluster.ts';
import { ControlPlane, type ControlPlaneOptions } from './kubernetes/control-plane.ts';
import type { KubeProxyMode } from './kubernetes/kube-proxy.ts';
import { ManifestFolder } from './kubernetes/manifest-folder.ts';
import type { Strings } from './kubernetes/objects.ts';
import { GATEWAY, lanAddresses, secondaryAddresses } from './network/addresses.ts';
import { addressCommands, Host, ipBatch } from './network/host.ts';
import { bridgeCommands, SandboxNode } from './node.ts';

const LAN_BRIDGE = 'lan';
const FIRST_CLIENT = 200;
const FIRST_NODE = 10;

export interface NodeOptions {
  readonly pool?: string;
  readonly labels?: Strings;
  /** Starts the real kube-proxy in this mode. */
  readonly kubeProxy?: KubeProxyMode;
}

export class Sandbox<C extends Cluster = Cluster> {
  readonly cluster: C;
  /** A scratch folder that every host of the sandbox sees. */
  readonly dir: string;
  /** A machine outside the cluster. It has no route to pods. */
  readonly client: Host;
  readonly nodes: SandboxNode[] = [];
  readonly #clients: Host[];
  #nextNode = FIRST_NODE;
  #nextClient = FIRST_CLIENT + 1;

  /** Objects come from a file: no API server, no kube-proxy, and ready at once. */
  static withManifests(): Promise<Sandbox<ManifestFolder>> {
    return Sandbox.#create(async (dir) => new ManifestFolder(dir));
  }

  static withControlPlane(options?: ControlPlaneOptions): Promise<Sandbox<ControlPlane>> {
    return Sandbox.#create((dir) => ControlPlane.start(dir, options));
  }

  static async #create<C extends Cluster>(startCluster: (dir: string) => Promise<C>): Promise<Sandbox<C>> {
    assertIsolated();
    const dir = mkdtempSync(join(SCRATCH_DIR, 'run-'));
    await execa('sysctl', ['--quiet', '--write', 'net.ipv4.ip_forward=0', 'net.ipv6.conf.default.accept_dad=0']);
    await ipBatch(undefined, [...bridgeCommands(LAN_BRIDGE), ...addressCommands(GATEWAY, LAN_BRIDGE)]);
    const client = await connectClient('client', FIRST_CLIENT);
    return new Sandbox(await startCluster(dir), dir, client);
  }

  private constructor(cluster: C, dir: string, client: Host) {
    this.cluster = cluster;
    this.dir = dir;
    this.client = client;
    this.#clients = [client];
  }

  /** Adds a node's network and its Node object. Start its agent with `node.agent.start()`. */
  async addNode(name: string, { pool, labels, kubeProxy }: NodeOptions = {}): Promise<SandboxNode> {
    const node = new SandboxNode(name, this.#nextNode++, this.cluster, this.dir);
    await node.connect(LAN_BRIDGE);
    const peers = [...this.nodes];
    this.nodes.push(node);
    await Promise.all(peers.flatMap((peer) => [peer.route(node.podCidrs, node), node.route(peer.podCidrs, peer)]));
    await node.register(pool, labels);
    if (kubeProxy) await node.startKubeProxy(kubeProxy);
    return node;
  }

  /** Removes a node with its pods, its programs and its Node object. */
  async removeNode(node: SandboxNode): Promise<void> {
    this.nodes.splice(this.nodes.indexOf(node), 1);
    await node.remove();
    await this.cluster.delete(node.object);
  }

  async addClient(name: string): Promise<Host> {
    const client = await connectClient(name, this.#nextClient++);
    this.#clients.push(client);
    return client;
  }

  /** Makes room for another sandbox in this process. When the process exits, the kernel does all this anyway. */
  async close(): Promise<void> {
    await Promise.all([...this.nodes, ...this.#clients].map((host) => host.remove()));
    await this.cluster.close();
    await ipBatch(undefined, [`link delete ${LAN_BRIDGE}`]);
    rmSync(this.dir, { recursive: true, force: true });
  }
}

async function connectClient(name: string, index: number): Promise<Host> {
  const client = new Host(name, lanAddresses(index));
  await client.plugIn({ bridge: LAN_BRIDGE, port: `host${index}`, gateway: GATEWAY });
  await client.configure(addressCommands(secondaryAddresses(index), 'eth0'));
  return client;
}
