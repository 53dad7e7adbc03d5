import { execa } from 'execa';
import { Daemon, type Environment } from '../daemon.ts';
import { until } from '../until.ts';
import { type DualStack, FAMILIES, PREFIX_LENGTH } from './addresses.ts';
import { Prober } from './prober.ts';
import {
  type Answer,
  answerOf,
  type ProbeOptions,
  type ProbeResult,
  type Protocol,
  type Streak,
} from './prober-protocol.ts';

/** One connection, or one UDP source port, kept open across changes. */
export interface Flow {
  probe(): Promise<ProbeResult>;
  ask(): Promise<Answer>;
  close(): Promise<void>;
}

/** New connections to one port, one after the other, until stopped. */
export interface Monitor {
  history(): Promise<Streak[]>;
  /** Waits until the latest answer is this one, and returns when it first arrived, on the clock of `monotonicMs`. */
  waitFor(answer: Answer, timeoutMs?: number): Promise<number>;
  /** Waits for this many further probes. */
  sample(count: number): Promise<void>;
  /** Returns the distinct answers seen, in order of appearance. */
  stop(): Promise<Answer[]>;
}

export interface ListenOptions {
  /** What the server answers with; the host's name unless given. */
  readonly name?: string;
  /** Both unless given. */
  readonly protocol?: Protocol;
  readonly address?: string;
}

const SYSCTLS = [
  // Addresses must work at once.
  'net.ipv6.conf.all.accept_dad=0',
  'net.ipv6.conf.default.accept_dad=0',
  // A refusal that the kernel holds back looks like a time-out.
  'net.ipv4.icmp_ratemask=0',
  'net.ipv6.icmp.ratemask=0',
  'net.ipv6.icmp.ratelimit=0',
  // A new namespace inherits these from the machine.
  'net.ipv4.ip_forward=0',
  'net.ipv4.conf.all.rp_filter=0',
  'net.ipv4.conf.default.rp_filter=0',
];

/** A network namespace that can run programs, serve and probe: a client, a node or a pod. */
export class Host {
  readonly name: string;
  readonly addresses: DualStack;
  /** The name that `ip netns` knows; the file is /run/netns/NAME. */
  readonly namespace: string;
  readonly #daemons: Daemon[] = [];
  #prober: Prober | undefined;

  constructor(name: string, addresses: DualStack, namespace = name) {
    this.name = name;
    this.addresses = addresses;
    this.namespace = namespace;
  }

  get ip(): string {
    return this.addresses.IPv4;
  }

  get ip6(): string {
    return this.addresses.IPv6;
  }

  /** Creates the namespace, with an `eth0` whose other end is `port` on `bridge`, in `upstream` or at the top. */
  async plugIn(link: { bridge: string; port: string; upstream?: Host; gateway: DualStack }): Promise<void> {
    await execa('ip', ['netns', 'add', this.namespace]);
    await this.sysctl(...SYSCTLS);
    await ipBatch(link.upstream?.namespace, [
      `link add ${link.port} type veth peer name eth0 netns ${this.namespace}`,
      `link set ${link.port} master ${link.bridge} up`,
      `link set ${link.port} type bridge_slave hairpin ${link.upstream ? 'on' : 'off'}`,
    ]);
    await this.configure([
      'link set lo up',
      'link set eth0 up',
      ...addressCommands(this.addresses, 'eth0'),
      ...FAMILIES.map((family) => `route add ${family === 'IPv4' ? '0.0.0.0/0' : '::/0'} via ${link.gateway[family]}`),
    ]);
  }

  /** Runs `ip` commands, such as `address add 192.0.2.99/24 dev eth0`. */
  configure(commands: readonly string[]): Promise<void> {
    return ipBatch(this.namespace, commands);
  }

  route(cidrs: DualStack, via: Host): Promise<void> {
    return this.configure(FAMILIES.map((family) => `route replace ${cidrs[family]} via ${via.addresses[family]}`));
  }

  /** Settings that this kernel lacks are passed over. */
  async sysctl(...settings: string[]): Promise<void> {
    await this.run('sysctl', '--quiet', '--ignore', '--write', ...settings);
  }

  /** Runs a program to its end and returns its output. Throws if it fails. */
  async run(...command: string[]): Promise<string> {
    return (await execa('ip', ['netns', 'exec', this.namespace, ...command])).stdout;
  }

  /** Starts a program, in a mount namespace of its own. It is killed with the host. */
  start(command: readonly string[], { name = command[0], env }: { name?: string; env?: Environment } = {}): Daemon {
    const daemon = new Daemon(`${name} on ${this.name}`, ['ip', 'netns', 'exec', this.namespace, ...command], env);
    this.#daemons.push(daemon);
    daemon.exited.then(() => this.#daemons.splice(this.#daemons.indexOf(daemon), 1));
    return daemon;
  }

  /** Starts echo servers. */
  async listen(ports: number | readonly number[], options: ListenOptions = {}): Promise<{ close(): Promise<void> }> {
    const { name = this.name, protocol, address } = options;
    const protocols: Protocol[] = protocol ? [protocol] : ['tcp', 'udp'];
    const prober = this.#startedProber();
    const handle = await prober.call('listen', { name, ports: [ports].flat(), protocols, address });
    return { close: () => prober.call('close', handle) };
  }

  /** Makes one new connection and reports its fate. */
  probe(address: string, port: number, options?: ProbeOptions): Promise<ProbeResult> {
    return this.#startedProber().call('probe', { address, port, ...options });
  }

  /** `probe` in one word: the name of the server that answered, `refused`, `timeout` or `unreachable`. */
  async ask(address: string, port: number, options?: ProbeOptions): Promise<Answer> {
    return answerOf(await this.probe(address, port, options));
  }

  async hold(address: string, port: number, options?: ProbeOptions): Promise<Flow> {
    const prober = this.#startedProber();
    const handle = await prober.call('hold', { address, port, ...options });
    const probe = () => prober.call('exchange', handle);
    return { probe, ask: () => probe().then(answerOf), close: () => prober.call('close', handle) };
  }

  /** Returns once the first probe has its answer. With `intervalMs: 0` probes follow each other without a pause. */
  async monitor(address: string, port: number, options: ProbeOptions & { intervalMs?: number } = {}): Promise<Monitor> {
    const prober = this.#startedProber();
    const handle = await prober.call('monitor', { address, port, ...options }, options.intervalMs ?? 5);
    const history = () => prober.call('history', handle);
    const probesMade = async () => (await history()).reduce((sum, { count }) => sum + count, 0);
    const monitor: Monitor = {
      history,
      async waitFor(answer, timeoutMs) {
        let since = Number.NaN;
        const isLatest = async () => {
          const latest = (await history()).at(-1);
          if (latest?.answer === answer) since = latest.since;
          return latest?.answer === answer;
        };
        await until(`${answer} from ${address} port ${port}`, isLatest, timeoutMs);
        return since;
      },
      async sample(count) {
        const goal = (await probesMade()) + count;
        await until(`${count} probes of ${address} port ${port}`, async () => (await probesMade()) >= goal);
      },
      async stop() {
        await prober.call('close', handle);
        return [...new Set((await history()).map(({ answer }) => answer))];
      },
    };
    await monitor.sample(1);
    return monitor;
  }

  /** Kills every program and echo server that was started here. */
  async killAll(): Promise<void> {
    await Promise.all([this.#prober?.stop(), ...this.#daemons.map((daemon) => daemon.stop())]);
    this.#prober = undefined;
  }

  async remove(): Promise<void> {
    await this.killAll();
    // The kernel dismantles a namespace at its leisure; the link must be gone before its name or address is reused.
    await this.configure(['link delete eth0']);
    await execa('ip', ['netns', 'delete', this.namespace]);
  }

  #startedProber(): Prober {
    this.#prober ??= new Prober(this.namespace);
    return this.#prober;
  }
}

export function addressCommands(addresses: DualStack, link: string): string[] {
  return FAMILIES.map((family) => {
    const flags = family === 'IPv6' ? ' nodad' : '';
    return `address add ${addresses[family]}/${PREFIX_LENGTH[family]} dev ${link}${flags}`;
  });
}

export async function ipBatch(namespace: string | undefined, commands: readonly string[]): Promise<void> {
  await execa('ip', [...(namespace ? ['-netns', namespace] : []), '-batch', '-'], { input: commands.join('\n') });
}
