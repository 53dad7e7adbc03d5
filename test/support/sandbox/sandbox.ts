/** A small cluster made of network namespaces, for the tests and the benchmark. docs/testing.md has a picture. */
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { SCRATCH_DIR } from '../../../agent/demo/isolation.ts';
import type { KubeProxyMode } from '../../../agent/demo/kubernetes/kube-proxy.ts';
import type { Strings } from '../../../agent/demo/kubernetes/objects.ts';
import { type DualStack, lanAddresses } from '../../../agent/demo/network/addresses.ts';
import { ipBatch } from '../../../agent/demo/network/namespace.ts';
import {
  addressCommands,
  connectToLan,
  createLan,
  LAN_BRIDGE,
  plugIn,
  routeToPods,
} from '../../../agent/demo/network/topology.ts';
import { linkAddresses, secondaryAddresses } from './addresses.ts';
import type { Cluster } from './cluster.ts';
import { ControlPlane, type ControlPlaneOptions } from './control-plane.ts';
import { Host } from './host.ts';
import { ManifestFolder } from './manifest-folder.ts';
import { SandboxNode } from './node.ts';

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
  #nextLink = 1;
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
    await createLan();
    const dir = mkdtempSync(join(SCRATCH_DIR, 'run-'));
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
    await node.connect();
    const peers = [...this.nodes];
    this.nodes.push(node);
    await Promise.all(peers.flatMap((peer) => [routeToPods(peer, node), routeToPods(node, peer)]));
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

  /**
   * Gives a node another link, such as `wwan0`, with a client at its far end whose default route is the node.
   * `addresses` are the node's own on that link; its Node object does not list them.
   */
  async addLink(node: SandboxNode, name: string): Promise<{ client: Host; addresses: DualStack }> {
    const link = this.#nextLink++;
    const addresses = linkAddresses(link, 1);
    const client = new Host(`${node.name}-${name}`, linkAddresses(link, 2), `link${link}`);
    await plugIn(client, { upstream: node, port: name, gateway: addresses });
    await node.configure(addressCommands(addresses, name));
    this.#clients.push(client);
    return { client, addresses };
  }

  /** Makes room for another sandbox in this process. When the process exits, the kernel does all this anyway. */
  async close(): Promise<void> {
    await Promise.all([...this.nodes, ...this.#clients].map((host) => host.remove()));
    await this.cluster.close();
    await ipBatch([`link delete ${LAN_BRIDGE}`]);
    rmSync(this.dir, { recursive: true, force: true });
  }
}

async function connectClient(name: string, index: number): Promise<Host> {
  const client = new Host(name, lanAddresses(index));
  await connectToLan(client, index);
  await client.configure(addressCommands(secondaryAddresses(index), 'eth0'));
  return client;
}
