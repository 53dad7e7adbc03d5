import { mkdirSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { execa } from 'execa';
import type { Daemon, Environment, Exit } from './daemon.ts';
import { isOk, request } from './http.ts';
import type { AgentAccess, Cluster } from './kubernetes/cluster.ts';
import type { Strings } from './kubernetes/objects.ts';
import type { Host } from './network/host.ts';
import { packageFile } from './package-files.ts';

const HTTP_PORT = 9744;
const SECRETS_MOUNT = '/run/secrets/kubernetes.io/serviceaccount';

// What a pod would see: its ServiceAccount's files, and the boot ID of its own node.
const ENTER_POD = `
  mount --make-rslave /run &&
  mount --bind "$1" ${SECRETS_MOUNT} &&
  mount --bind "$2" /proc/sys/kernel/random/boot_id &&
  shift 2 && exec "$@"`;

// As in the DaemonSet, plus the right to read the program: under sudo it may sit in another user's private home.
const CAPABILITIES = ['net_admin', 'dac_read_search'];

export interface AgentOptions {
  readonly flags?: readonly string[];
  readonly env?: Environment;
  /** A folder whose programs come before the real ones on the agent's PATH. */
  readonly pathPrefix?: string;
  /** In place of the DaemonSet's, such as `net_admin`. */
  readonly capabilities?: readonly string[];
}

export interface LogRecord {
  readonly msg: string;
  readonly [field: string]: unknown;
}

/** The built program. The variable lets a long run keep its own copy while the checkout is rebuilt. */
export const poolportPath = (): string => process.env.SANDBOX_POOLPORT ?? packageFile('dist/poolport.js');

/** The real `poolport run` of one node, with the files that outlive its process. */
export class Agent {
  readonly stateDir: string;
  readonly cniCacheDir: string;
  readonly secretsDir: string;
  /** What the next start uses unless it is given others: those of the last one. */
  options: AgentOptions = {};
  readonly #bootIdFile: string;
  readonly #node: Host;
  readonly #cluster: Cluster;
  #access: AgentAccess | undefined;

  #process: Daemon | undefined;

  constructor(node: Host, cluster: Cluster, dir: string) {
    this.#node = node;
    this.#cluster = cluster;
    this.stateDir = join(dir, 'state');
    this.cniCacheDir = join(dir, 'cni-results');
    this.secretsDir = join(dir, 'secrets');
    this.#bootIdFile = join(dir, 'boot-id');
    for (const path of [this.stateDir, this.cniCacheDir, this.secretsDir, SECRETS_MOUNT]) {
      mkdirSync(path, { recursive: true });
    }
    this.newBootId();
  }

  /** The process that was started last, running or not. */
  get process(): Daemon {
    if (!this.#process) throw new Error(`no agent was started on ${this.#node.name}`);
    return this.#process;
  }

  get started(): boolean {
    return this.#process !== undefined;
  }

  get running(): boolean {
    return this.#process?.running ?? false;
  }

  /** Starts the agent and waits until it is ready. Without options, it starts as it did last time. */
  async start(options?: AgentOptions): Promise<this> {
    await this.launch(options);
    await this.process.until('readiness', () => this.isReady());
    return this;
  }

  /** `start` without the wait. */
  async launch(options = this.options): Promise<Daemon> {
    if (this.running) throw new Error(`the agent on ${this.#node.name} is already running`);
    this.options = options;
    this.#process = await this.spawn(options);
    return this.#process;
  }

  /** One more agent process on the same files, which this object does not keep track of. */
  async spawn({ flags = [], env, pathPrefix, capabilities = CAPABILITIES }: AgentOptions = {}): Promise<Daemon> {
    // Credentials are issued once, so that an agent can start while the API server is away.
    const access = this.#access ?? (await this.renewCredentials());
    const run = ['run', '--node-name', this.#node.name, '--state-dir', this.stateDir];
    const command = [poolportPath(), ...run, '--cni-cache-dir', this.cniCacheDir, ...access.flags, ...flags];
    const enterPod = ['sh', '-c', ENTER_POD, 'agent', this.secretsDir, this.#bootIdFile];
    const confine = ['setpriv', '--no-new-privs', `--bounding-set=${['-all', ...capabilities].join(',+')}`];
    return this.#node.start([...enterPod, ...confine, ...command], {
      name: 'poolport',
      env: { ...environment(pathPrefix), ...access.env, ...env },
    });
  }

  async stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<Exit | undefined> {
    return this.#process?.stop(signal);
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.stop(signal);
    await this.start();
  }

  pause(): void {
    this.process.signal('SIGSTOP');
  }

  resume(): void {
    this.process.signal('SIGCONT');
  }

  /** Replaces the token file, as kubelet does. */
  async renewCredentials(): Promise<AgentAccess> {
    this.#access = await this.#cluster.admitAgent(this.#node.name, this.secretsDir);
    return this.#access;
  }

  newBootId(): void {
    writeFileSync(this.#bootIdFile, `${crypto.randomUUID()}\n`);
  }

  /** The JSON log records of the latest process. */
  get logs(): LogRecord[] {
    return this.process.lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
  }

  url(path: string): string {
    return `http://${this.#node.ip}:${HTTP_PORT}${path}`;
  }

  isReady(): Promise<boolean> {
    return isOk(this.url('/readyz'));
  }

  isHealthy(): Promise<boolean> {
    return isOk(this.url('/healthz'));
  }

  /** Every sample of /metrics. */
  async metrics(): Promise<{ name: string; labels: Strings; value: number }[]> {
    const { body } = await request(this.url('/metrics'));
    return [...body.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name = '', labels = '', value]) => ({
      name,
      labels: Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, text]) => [key, text])),
      value: Number(value),
    }));
  }

  /** The sum of the samples that have these labels. Throws if there is none, so that a typo cannot read as zero. */
  async metric(name: string, labels: Strings = {}): Promise<number> {
    const samples = (await this.metrics()).filter(
      (sample) => sample.name === name && Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
    );
    if (samples.length === 0) throw new Error(`${this.#node.name} has no sample of ${name} ${JSON.stringify(labels)}`);
    return samples.reduce((sum, { value }) => sum + value, 0);
  }

  /** Runs another poolport command on the node, with this agent's state directory. Never throws on an exit status. */
  async command(...args: string[]): Promise<{ exitCode?: number; stdout: string; stderr: string }> {
    const env = { ...environment(), POOLPORT_STATE_DIR: this.stateDir };
    return execa('ip', ['netns', 'exec', this.#node.namespace, poolportPath(), ...args], { env, reject: false });
  }
}

/** The program's first line finds `node` on the PATH; make that the one that runs the sandbox. */
function environment(pathPrefix?: string): Environment {
  const path = [pathPrefix, dirname(process.execPath), process.env.PATH];
  return { PATH: path.filter(Boolean).join(delimiter), KUBECONFIG: undefined };
}
