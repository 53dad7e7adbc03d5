import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { Daemon } from '../daemon.ts';
import { isOk } from '../http.ts';
import { GATEWAY, SERVICE_CIDRS } from '../network/addresses.ts';
import { packageFile } from '../package-files.ts';
import { until } from '../until.ts';
import { ApiClient } from './api-client.ts';
import type { Cluster } from './cluster.ts';
import type { KubeObject } from './objects.ts';

export const API_PORT = 6443;
export const API_SERVER = `https://${GATEWAY.IPv4}:${API_PORT}`;
const ETCD_URL = 'http://127.0.0.1:2379';
export const WITHOUT_CONTROLLERS = '--disable-admission-plugins=ServiceAccount,TaintNodesByCondition';

/** Real etcd and kube-apiserver, with RBAC on. No controller, scheduler or kubelet runs. */
export class ControlPlane implements Cluster {
  /** The path of a kubeconfig with every right. */
  readonly kubeconfig: string;
  readonly agentFlags: readonly string[];
  readonly etcdDir: string;
  etcd: Daemon;
  apiServer: Daemon | undefined;
  readonly #dir: string;
  readonly #flags: readonly string[];
  readonly #adminToken = randomUUID();
  #api: ApiClient | undefined;

  /** Starts etcd. Call `startApiServer` next. */
  constructor(parent: string, flags: readonly string[] = [WITHOUT_CONTROLLERS]) {
    const dir = join(parent, 'control-plane');
    this.#dir = dir;
    this.#flags = flags;
    mkdirSync(dir);
    const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
    writeFileSync(join(dir, 'tokens.key'), privateKey.export({ type: 'sec1', format: 'pem' }));
    writeFileSync(join(dir, 'users.csv'), `${this.#adminToken},admin,admin,system:masters\n`);
    this.kubeconfig = this.writeKubeconfig('admin', this.#adminToken);
    this.agentFlags = ['--kubeconfig', this.kubeconfig];
    this.etcdDir = join(dir, 'etcd');
    this.etcd = startEtcd(this.etcdDir);
  }

  /** A client with every right. */
  get api(): ApiClient {
    if (!this.#api) throw new Error('the API server has not been started');
    return this.#api;
  }

  /** Applies a manifest, the shipped one unless given, and waits until its CRDs are served. Its DaemonSet stays idle. */
  async install(manifest = readFileSync(packageFile('daemonset/poolport.yaml'), 'utf8')): Promise<void> {
    const objects: KubeObject[] = parseAllDocuments(manifest).flatMap((document) => document.toJS() ?? []);
    await this.apply(objects);
    for (const { metadata } of objects.filter(({ kind }) => kind === 'CustomResourceDefinition')) {
      const path = metadata.name.replace(/(\w+)\.(.*)/, '/apis/$2/v1alpha1/$1');
      await until(metadata.name, async () => (await this.api.request('GET', path)).status === 200);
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

  async apply(objects: readonly KubeObject[]): Promise<void> {
    for (const object of objects) await this.api.apply(object);
  }

  get #caFile(): string {
    return join(this.#dir, 'apiserver.crt');
  }
}

export function startEtcd(dir: string): Daemon {
  const urls = [`--listen-client-urls=${ETCD_URL}`, `--advertise-client-urls=${ETCD_URL}`];
  // A lone member waits out an election like any other.
  const quickElection = ['--heartbeat-interval=20', '--election-timeout=100'];
  // etcd 3.4 wants this on arm64.
  const env = process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {};
  return new Daemon('etcd', ['etcd', `--data-dir=${dir}`, ...urls, ...quickElection], env);
}
