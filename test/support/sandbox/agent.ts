import { execa } from 'execa';
import type { Daemon, Exit, LogRecord } from '../../../agent/demo/daemon.ts';
import { type AgentOptions, AgentPod, poolportPath, programEnvironment } from './agent-pod.ts';
import type { AgentAccess, Cluster } from './cluster.ts';
import type { Host } from './host.ts';

/** The real `poolport run` of one node, with the files that outlive its process. */
export class Agent extends AgentPod {
  /** The options of the last start, which the next one uses unless it is given others. */
  options: AgentOptions = {};
  readonly #cluster: Cluster;
  #access: AgentAccess | undefined;
  #process: Daemon | undefined;

  constructor(node: Host, cluster: Cluster, dir: string) {
    super(node, dir);
    this.#cluster = cluster;
  }

  /** The process that was started last, running or not. */
  get process(): Daemon {
    if (!this.#process) throw new Error(`no agent was started on ${this.node.name}`);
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
    if (this.running) throw new Error(`the agent on ${this.node.name} is already running`);
    this.options = options;
    this.#process = await this.spawn(options);
    return this.#process;
  }

  /** One more agent process on the same files, which this object does not keep track of. */
  async spawn(options: AgentOptions = {}): Promise<Daemon> {
    // Credentials are issued once, so that an agent can start while the API server is away.
    return this.run(this.#access ?? (await this.renewCredentials()), options);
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
    this.#access = await this.#cluster.admitAgent(this.node.name, this.secretsDir);
    return this.#access;
  }

  /** The JSON log records of the latest process. */
  get logs(): LogRecord[] {
    return this.process.records;
  }

  /** Runs another poolport command on the node, with this agent's state directory. Never throws on an exit status. */
  async command(...args: string[]): Promise<{ exitCode?: number; stdout: string; stderr: string }> {
    const { program = poolportPath() } = this.options;
    const env = { ...programEnvironment(), POOLPORT_STATE_DIR: this.stateDir };
    return execa('ip', ['netns', 'exec', this.node.namespace, program, ...args], { env, reject: false });
  }
}
