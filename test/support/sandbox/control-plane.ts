import { execa } from 'execa';
import { keyOf } from '../../../agent/demo/kubernetes/cluster.ts';
import {
  API_PORT,
  agentPodObject,
  ControlPlane as BareControlPlane,
  WITHOUT_CONTROLLERS,
} from '../../../agent/demo/kubernetes/control-plane.ts';
import { GATEWAY } from '../../../agent/demo/network/addresses.ts';
import { ApiClient } from './api-client.ts';
import { type Cluster, isWorkload, type Objects } from './cluster.ts';
import type { Host } from './host.ts';

// `drop` is a dead uplink: open connections just fall silent. `reject` resets them.
const PARTITION_RULES = `
  table ip partition {
    set drop_from { type ipv4_addr; }
    set reject_from { type ipv4_addr; }
    chain input {
      type filter hook input priority 0;
      ip saddr @drop_from tcp dport ${API_PORT} drop
      ip saddr @reject_from tcp dport ${API_PORT} reject with tcp reset
    }
    chain output {
      type filter hook output priority 0;
      ip daddr @drop_from tcp sport ${API_PORT} drop
      ip daddr @reject_from tcp sport ${API_PORT} tcp flags & rst == 0 drop
    }
  }`;

export interface ControlPlaneOptions {
  /** Whether to apply daemonset/poolport.yaml, which is where agents get their rights. Yes unless given. */
  readonly install?: boolean;
  /** Set by a caller that runs the controller manager: keeps the admission plugins that wait for it. */
  readonly controllers?: boolean;
  readonly apiServerFlags?: readonly string[];
}

/** The demo's control plane, with the faults that tests need. */
export class ControlPlane extends BareControlPlane implements Cluster {
  /** Like `kubeconfig`, but over IPv6, which `partition` leaves alone. */
  kubeProxyKubeconfig = '';
  #api: ApiClient | undefined;

  static override async start(dir: string, options: ControlPlaneOptions = {}): Promise<ControlPlane> {
    const { install = true, controllers, apiServerFlags = [] } = options;
    const plane = new ControlPlane(dir, controllers ? apiServerFlags : [WITHOUT_CONTROLLERS, ...apiServerFlags]);
    await execa('nft', [PARTITION_RULES]);
    await plane.startApiServer();
    const { token } = plane.api.credentials;
    plane.kubeProxyKubeconfig = plane.writeKubeconfig('kube-proxy', token, `https://[${GATEWAY.IPv6}]:${API_PORT}`);
    if (install) await plane.install();
    return plane;
  }

  override get api(): ApiClient {
    this.#api ??= new ApiClient(super.api.credentials);
    return this.#api;
  }

  async delete(...objects: Objects): Promise<void> {
    await Promise.all(objects.flat().map((object) => this.api.delete(object)));
    for (const object of objects.flat()) this.applied.delete(keyOf(object));
  }

  clear(): Promise<void> {
    return this.delete([...this.applied.values()].filter(isWorkload));
  }

  /** Voids the tokens of this node's agent. The API server remembers a good token for up to 10 s. */
  revokeAgentTokens(nodeName: string): Promise<void> {
    return this.api.delete(agentPodObject(nodeName));
  }

  /**
   * Cuts a node's agent off from the API server, and returns a function that reconnects it.
   * kube-proxy keeps its link, which is the harder case: it goes on opening ports that the agent has not heard of.
   */
  async partition(node: Host, how: 'drop' | 'reject' = 'drop'): Promise<() => Promise<void>> {
    const element = `element ip partition ${how}_from { ${node.ip} }`;
    await execa('nft', [`add ${element}`]);
    return async () => {
      // Adding it first makes a second call harmless.
      await execa('nft', [`add ${element}; delete ${element}`]);
    };
  }

  async stopApiServer(): Promise<void> {
    this.api.close();
    await this.apiServer?.stop();
  }

  async close(): Promise<void> {
    await Promise.all([this.stopApiServer(), this.etcd.stop(), execa('nft', ['delete table ip partition'])]);
  }
}
