import { readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { parseAllDocuments } from 'yaml';
import type { Daemon } from '../../../agent/demo/daemon.ts';
import {
  API_PORT,
  ControlPlane as Servers,
  startEtcd,
  WITHOUT_CONTROLLERS,
} from '../../../agent/demo/kubernetes/control-plane.ts';
import { GATEWAY } from '../../../agent/demo/network/addresses.ts';
import { packageFile } from '../../../agent/demo/package-files.ts';
import { releasedFile } from '../released.ts';
import { ApiClient } from './api-client.ts';
import { type AgentAccess, Cluster } from './cluster.ts';
import type { Host } from './host.ts';
import type { KubeObject } from './objects.ts';

export const AGENT_NAMESPACE = 'poolport-system';
const AGENT_ACCOUNT = 'poolport';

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
  /**
   * What to apply of daemonset/poolport.yaml, which has the CRDs, the agents' rights and the admission policies: all of
   * it unless given. `released` is the last release's manifest. A later `install()` adds the rest.
   */
  readonly install?: boolean | 'released' | 'without-crds';
  /** Set by a caller that runs the controller manager: keeps the admission plugins that wait for it. */
  readonly controllers?: boolean;
  readonly apiServerFlags?: readonly string[];
}

/** The demo's etcd and kube-apiserver, with the credentials and the faults that tests need. */
export class ControlPlane extends Cluster {
  /** A client with every right. */
  readonly api: ApiClient;
  /** The path of a kubeconfig with every right. */
  readonly kubeconfig: string;
  /** Like `kubeconfig`, but over IPv6, which `partition` leaves alone. */
  readonly kubeProxyKubeconfig: string;
  readonly #servers: Servers;

  static async start(dir: string, options: ControlPlaneOptions = {}): Promise<ControlPlane> {
    const { install = true, controllers, apiServerFlags = [] } = options;
    const servers = new Servers(dir, controllers ? apiServerFlags : [WITHOUT_CONTROLLERS, ...apiServerFlags]);
    await execa('nft', [PARTITION_RULES]);
    await servers.startApiServer();
    if (install) await servers.install(await manifestOf(install));
    return new ControlPlane(servers);
  }

  private constructor(servers: Servers) {
    super();
    this.#servers = servers;
    this.api = new ApiClient(servers.api.credentials);
    this.kubeconfig = servers.kubeconfig;
    const { token } = this.api.credentials;
    this.kubeProxyKubeconfig = this.writeKubeconfig('kube-proxy', token, `https://[${GATEWAY.IPv6}]:${API_PORT}`);
  }

  get apiServer(): Daemon | undefined {
    return this.#servers.apiServer;
  }

  get etcd(): Daemon {
    return this.#servers.etcd;
  }

  /** Applies a manifest, the shipped one unless given. */
  install(manifest?: string): Promise<void> {
    return this.#servers.install(manifest);
  }

  /** Writes a kubeconfig for this token and returns its path. */
  writeKubeconfig(name: string, token: string, server?: string): string {
    return this.#servers.writeKubeconfig(name, token, server);
  }

  /** A ServiceAccount's token. One that is bound to a pod carries its node's name, and dies with the pod. */
  async token(namespace: string, account: string, boundToPod?: string): Promise<string> {
    const boundObjectRef = boundToPod && { apiVersion: 'v1', kind: 'Pod', name: boundToPod };
    const path = `/api/v1/namespaces/${namespace}/serviceaccounts/${account}/token`;
    const spec = { expirationSeconds: 24 * 3600, boundObjectRef };
    return (await this.api.send<{ status: { token: string } }>('POST', path, { spec })).status.token;
  }

  /** A token like the one that kubelet gives to the agent's pod on this node. */
  async agentToken(nodeName: string): Promise<string> {
    const pod = agentPodObject(nodeName);
    await this.api.apply(pod);
    return this.token(AGENT_NAMESPACE, AGENT_ACCOUNT, pod.metadata.name);
  }

  async admitAgent(nodeName: string, secretsDir: string): Promise<AgentAccess> {
    const files = {
      token: await this.agentToken(nodeName),
      'ca.crt': this.api.credentials.ca,
      namespace: AGENT_NAMESPACE,
    };
    for (const [name, content] of Object.entries(files)) {
      writeFileSync(join(secretsDir, 'draft'), content);
      renameSync(join(secretsDir, 'draft'), join(secretsDir, name));
    }
    return { flags: [], env: { KUBERNETES_SERVICE_HOST: GATEWAY.IPv4, KUBERNETES_SERVICE_PORT: `${API_PORT}` } };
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

  startApiServer(): Promise<void> {
    return this.#servers.startApiServer();
  }

  async stopApiServer(): Promise<void> {
    this.api.close();
    await this.#servers.apiServer?.stop();
  }

  /** Copies etcd's files. The returned function restores them, restarting etcd and the API server. */
  async backUpEtcd(): Promise<() => Promise<void>> {
    const servers = this.#servers;
    const backup = `${servers.etcdDir}-${crypto.randomUUID()}`;
    servers.etcd.signal('SIGSTOP');
    await execa('cp', ['--archive', servers.etcdDir, backup]);
    servers.etcd.signal('SIGCONT');
    return async () => {
      await Promise.all([this.stopApiServer(), servers.etcd.stop()]);
      rmSync(servers.etcdDir, { recursive: true });
      renameSync(backup, servers.etcdDir);
      servers.etcd = startEtcd(servers.etcdDir);
      await this.startApiServer();
    };
  }

  async close(): Promise<void> {
    await Promise.all([this.stopApiServer(), this.#servers.etcd.stop(), execa('nft', ['delete table ip partition'])]);
  }

  protected async write(objects: readonly KubeObject[]): Promise<void> {
    for (const object of objects) await this.api.apply(object);
  }

  protected async erase(objects: readonly KubeObject[]): Promise<void> {
    await Promise.all(objects.map((object) => this.api.delete(object)));
  }
}

function agentPodObject(nodeName: string): KubeObject {
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: `poolport-${nodeName}`, namespace: AGENT_NAMESPACE },
    spec: {
      nodeName,
      serviceAccountName: AGENT_ACCOUNT,
      hostNetwork: true,
      containers: [{ name: 'agent', image: 'poolport' }],
    },
  };
}

async function manifestOf(what: true | 'released' | 'without-crds'): Promise<string> {
  const manifest = readFileSync(
    await (what === 'released' ? releasedFile : packageFile)('daemonset/poolport.yaml'),
    'utf8',
  );
  if (what !== 'without-crds') return manifest;
  const others = parseAllDocuments(manifest).filter((document) => document.get('kind') !== 'CustomResourceDefinition');
  return others.map((document) => JSON.stringify(document)).join('\n---\n');
}
