import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { parseAllDocuments } from 'yaml';
import { Daemon } from '../daemon.ts';
import { isOk } from '../http.ts';
import { GATEWAY, SERVICE_CIDRS } from '../network/addresses.ts';
import type { Host } from '../network/host.ts';
import { packageFile } from '../package-files.ts';
import { ApiClient } from './api-client.ts';
import { type AgentAccess, Cluster } from './cluster.ts';
import type { KubeObject } from './objects.ts';

export const API_PORT = 6443;
export const API_SERVER = `https://${GATEWAY.IPv4}:${API_PORT}`;
export const AGENT_NAMESPACE = 'poolport-system';
const AGENT_ACCOUNT = 'poolport';
const ETCD_URL = 'http://127.0.0.1:2379';
const WITHOUT_CONTROLLERS = '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition';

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

/** Real etcd and kube-apiserver, with RBAC on. No controller, scheduler or kubelet runs. */
export class ControlPlane extends Cluster {
  readonly #dir: string;
  readonly #flags: readonly string[];
  readonly #adminToken = randomUUID();
  #etcd: Daemon | undefined;
  #apiServer: Daemon | undefined;
  #api: ApiClient | undefined;

  static async start(dir: string, options: ControlPlaneOptions = {}): Promise<ControlPlane> {
    const flags = [...(options.controllers ? [] : [WITHOUT_CONTROLLERS]), ...(options.apiServerFlags ?? [])];
    const plane = new ControlPlane(join(dir, 'control-plane'), flags);
    await execa('nft', [PARTITION_RULES]);
    plane.#startEtcd();
    await plane.startApiServer();
    plane.writeKubeconfig('admin', plane.#adminToken);
    plane.writeKubeconfig('kube-proxy', plane.#adminToken, `https://[${GATEWAY.IPv6}]:${API_PORT}`);
    if (options.install ?? true) await plane.install();
    return plane;
  }

  private constructor(dir: string, flags: readonly string[]) {
    super();
    this.#dir = dir;
    this.#flags = flags;
    mkdirSync(dir);
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writeFileSync(join(dir, 'tokens.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
    writeFileSync(join(dir, 'users.csv'), `${this.#adminToken},admin,admin,system:masters\n`);
  }

  /** A client with every right. */
  get api(): ApiClient {
    if (!this.#api) throw new Error('the API server has not been started');
    return this.#api;
  }

  /** The path of a kubeconfig with every right. */
  get kubeconfig(): string {
    return join(this.#dir, 'admin.kubeconfig');
  }

  /** Like `kubeconfig`, but over IPv6, which `partition` leaves alone. */
  get kubeProxyKubeconfig(): string {
    return join(this.#dir, 'kube-proxy.kubeconfig');
  }

  /** Applies a manifest, the shipped one unless given. Its DaemonSet stays idle. */
  async install(manifest = readFileSync(packageFile('daemonset/poolport.yaml'), 'utf8')): Promise<void> {
    for (const document of parseAllDocuments(manifest)) {
      const object: KubeObject | null = document.toJS();
      if (object) await this.api.apply(object);
    }
  }

  /** Writes a kubeconfig for this token and returns its path. */
  writeKubeconfig(name: string, token: string, server = API_SERVER): string {
    const path = join(this.#dir, `${name}.kubeconfig`);
    const cluster = { server, 'certificate-authority': this.#caFile, 'tls-server-name': 'kubernetes' };
    const config = {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'sandbox', cluster }],
      users: [{ name, user: { token } }],
      contexts: [{ name, context: { cluster: 'sandbox', user: name } }],
      'current-context': name,
    };
    writeFileSync(path, JSON.stringify(config));
    return path;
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
    const pod = agentPod(nodeName);
    await this.api.apply(pod);
    return this.token(AGENT_NAMESPACE, AGENT_ACCOUNT, pod.metadata.name);
  }

  /** Voids the tokens of this node's agent. The API server remembers a good token for up to 10 s. */
  revokeAgentTokens(nodeName: string): Promise<void> {
    return this.api.delete(agentPod(nodeName));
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

  /**
   * Cuts a node's agent off from the API server, and returns the cure.
   * kube-proxy keeps its link, which is the harder case: it goes on opening ports that the agent has not heard of.
   */
  async partition(node: Host, how: 'drop' | 'reject' = 'drop'): Promise<() => Promise<void>> {
    const element = `element ip partition ${how}_from { ${node.ip} }`;
    await execa('nft', [`add ${element}`]);
    return async () => {
      // Adding it first makes a second cure harmless.
      await execa('nft', [`add ${element}; delete ${element}`]);
    };
  }

  async startApiServer(): Promise<void> {
    const key = join(this.#dir, 'tokens.key');
    const server = new Daemon('kube-apiserver', [
      'kube-apiserver',
      `--etcd-servers=${ETCD_URL}`,
      `--advertise-address=${GATEWAY.IPv4}`,
      `--secure-port=${API_PORT}`,
      `--cert-dir=${this.#dir}`,
      '--authorization-mode=RBAC',
      `--token-auth-file=${join(this.#dir, 'users.csv')}`,
      '--service-account-issuer=https://kubernetes.default.svc',
      `--service-account-key-file=${key}`,
      `--service-account-signing-key-file=${key}`,
      `--service-cluster-ip-range=${SERVICE_CIDRS.IPv4},${SERVICE_CIDRS.IPv6}`,
      '--allow-privileged',
      ...this.#flags,
    ]);
    this.#apiServer = server;
    await server.until('its certificate', () => existsSync(join(this.#dir, 'apiserver.key')));
    const ca = readFileSync(this.#caFile, 'utf8');
    const headers = { authorization: `Bearer ${this.#adminToken}` };
    const serves = (path: string) => isOk(API_SERVER + path, { ca, headers });
    const isReady = async () => (await serves('/readyz')) && serves('/api/v1/namespaces/default');
    await server.until('readiness', isReady, 120_000);
    this.#api = new ApiClient({ server: API_SERVER, ca, token: this.#adminToken });
  }

  async stopApiServer(): Promise<void> {
    this.#api?.close();
    await this.#apiServer?.stop();
  }

  async close(): Promise<void> {
    await Promise.all([this.stopApiServer(), this.#etcd?.stop(), execa('nft', ['delete table ip partition'])]);
  }

  protected async write(objects: readonly KubeObject[]): Promise<void> {
    for (const object of objects) await this.api.apply(object);
  }

  protected async erase(objects: readonly KubeObject[]): Promise<void> {
    await Promise.all(objects.map((object) => this.api.delete(object)));
  }

  get #caFile(): string {
    return join(this.#dir, 'apiserver.crt');
  }

  #startEtcd(): void {
    this.#etcd = new Daemon(
      'etcd',
      [
        'etcd',
        `--data-dir=${join(this.#dir, 'etcd')}`,
        `--listen-client-urls=${ETCD_URL}`,
        `--advertise-client-urls=${ETCD_URL}`,
        // A lone member waits out an election like any other.
        '--heartbeat-interval=20',
        '--election-timeout=100',
      ],
      // etcd 3.4 wants this on arm64.
      process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {},
    );
  }
}

function agentPod(nodeName: string): KubeObject {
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
