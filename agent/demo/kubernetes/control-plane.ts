import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { Daemon } from '../daemon.ts';
import { isOk } from '../http.ts';
import { GATEWAY, SERVICE_CIDRS } from '../network/addresses.ts';
import { packageFile } from '../package-files.ts';
import { ApiClient } from './api-client.ts';
import { type AgentAccess, Cluster } from './cluster.ts';
import type { KubeObject } from './objects.ts';

export const API_PORT = 6443;
export const API_SERVER = `https://${GATEWAY.IPv4}:${API_PORT}`;
export const AGENT_NAMESPACE = 'poolport-system';
const AGENT_ACCOUNT = 'poolport';
const ETCD_URL = 'http://127.0.0.1:2379';
export const WITHOUT_CONTROLLERS = '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition';

/** Real etcd and kube-apiserver, with RBAC on. No controller, scheduler or kubelet runs. */
export class ControlPlane extends Cluster {
  /** The path of a kubeconfig with every right. */
  readonly kubeconfig: string;
  protected readonly etcd: Daemon;
  protected apiServer: Daemon | undefined;
  readonly #dir: string;
  readonly #flags: readonly string[];
  readonly #adminToken = randomUUID();
  #api: ApiClient | undefined;

  static async start(dir: string): Promise<ControlPlane> {
    const plane = new ControlPlane(dir, [WITHOUT_CONTROLLERS]);
    await plane.startApiServer();
    await plane.install();
    return plane;
  }

  protected constructor(parent: string, flags: readonly string[]) {
    super();
    const dir = join(parent, 'control-plane');
    this.#dir = dir;
    this.#flags = flags;
    mkdirSync(dir);
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writeFileSync(join(dir, 'tokens.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
    writeFileSync(join(dir, 'users.csv'), `${this.#adminToken},admin,admin,system:masters\n`);
    this.kubeconfig = this.writeKubeconfig('admin', this.#adminToken);
    this.etcd = startEtcd(join(dir, 'etcd'));
  }

  /** A client with every right. */
  get api(): ApiClient {
    if (!this.#api) throw new Error('the API server has not been started');
    return this.#api;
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
    this.apiServer = server;
    await server.until('its certificate', () => existsSync(join(this.#dir, 'apiserver.key')));
    const ca = readFileSync(this.#caFile, 'utf8');
    const headers = { authorization: `Bearer ${this.#adminToken}` };
    const serves = (path: string) => isOk(API_SERVER + path, { ca, headers });
    const isReady = async () => (await serves('/readyz')) && serves('/api/v1/namespaces/default');
    await server.until('readiness', isReady, 120_000);
    this.#api = new ApiClient({ server: API_SERVER, ca, token: this.#adminToken });
  }

  protected async write(objects: readonly KubeObject[]): Promise<void> {
    for (const object of objects) await this.api.apply(object);
  }

  get #caFile(): string {
    return join(this.#dir, 'apiserver.crt');
  }
}

function startEtcd(dir: string): Daemon {
  const urls = [`--listen-client-urls=${ETCD_URL}`, `--advertise-client-urls=${ETCD_URL}`];
  // A lone member waits out an election like any other.
  const quickElection = ['--heartbeat-interval=20', '--election-timeout=100'];
  // etcd 3.4 wants this on arm64.
  const env = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};
  return new Daemon('etcd', ['etcd', `--data-dir=${dir}`, ...urls, ...quickElection], env);
}

export function agentPodObject(nodeName: string): KubeObject {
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
