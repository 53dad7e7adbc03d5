/** The nodes and pods that the tour runs on. They need no clean-up: the kernel removes them when the process exits. */
import { join } from 'node:path';
import type { Daemon } from './daemon.ts';
import { isOk } from './http.ts';
import { SCRATCH_DIR } from './isolation.ts';
import type { Cluster } from './kubernetes/cluster.ts';
import { ControlPlane } from './kubernetes/control-plane.ts';
import { startKubeProxy } from './kubernetes/kube-proxy.ts';
import { nodeObject } from './kubernetes/objects.ts';
import { type DualStack, lanAddresses, podAddresses } from './network/addresses.ts';
import { startEchoServer } from './network/echo.ts';
import { ipBatch, Namespace } from './network/namespace.ts';
import {
  addressCommands,
  connectNode,
  connectPod,
  LAN_BRIDGE,
  type NodeNamespace,
  routeToPods,
} from './network/topology.ts';
import { poolportPath } from './package-files.ts';

export type DemoNode = NodeNamespace & { pool: string | undefined; readonly agent: Daemon };
export type DemoPod = Namespace & { readonly node: DemoNode; readonly server: Daemon };

export class Stage {
  readonly cluster: Cluster;
  readonly nodes: DemoNode[] = [];
  #nextNode = 10;
  #nextPod = 2;

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  /** Starts its agent, and kube-proxy if there is an API server. */
  async addNode(name: string, pool?: string): Promise<DemoNode> {
    const { cluster } = this;
    const index = this.#nextNode++;
    const host = Object.assign(new Namespace(name, lanAddresses(index)), { index, pool });
    await connectNode(host);
    await cluster.apply([nodeObject(host, pool)]);
    if (cluster instanceof ControlPlane) await startKubeProxy(host, cluster.kubeconfig, 'nftables');

    const dir = join(SCRATCH_DIR, name);
    const flags = ['--node-name', name, '--state-dir', dir, '--cni-cache-dir', join(dir, 'cni'), ...cluster.agentFlags];
    const agent = host.start([process.execPath, poolportPath(), 'run', ...flags], { name: 'poolport' });
    await agent.until('readiness', () => isOk(`http://${host.addresses.IPv4}:9744/readyz`));

    const node = Object.assign(host, { agent });
    const routes = this.nodes.flatMap((peer) => [routeToPods(peer, node), routeToPods(node, peer)]);
    this.nodes.push(node);
    await Promise.all(routes);
    return node;
  }

  async addPod(name: string, node: DemoNode): Promise<DemoPod> {
    const index = this.#nextPod++;
    const pod = new Namespace(name, podAddresses(node.index, index));
    await connectPod(pod, index, node);
    return Object.assign(pod, { node, server: await startEchoServer(pod) });
  }

  /** Gives this process further addresses to connect from. */
  async addClient(index: number): Promise<DualStack> {
    await ipBatch(addressCommands(lanAddresses(index), LAN_BRIDGE));
    return lanAddresses(index);
  }

  moveNode(node: DemoNode, pool: string): Promise<void> {
    node.pool = pool;
    return this.cluster.apply([nodeObject(node, pool)]);
  }
}
