import { execa } from 'execa';
import type { Daemon, Environment } from '../../../agent/demo/daemon.ts';
import type { DualStack } from '../../../agent/demo/network/addresses.ts';
import { Namespace } from '../../../agent/demo/network/namespace.ts';
import { routeCommands } from '../../../agent/demo/network/topology.ts';
import { until } from '../../../agent/demo/until.ts';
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
  /** Returns the distinct answers seen, in order of appearance. With `twiceInARow`, only those that came so. */
  stop(options?: { twiceInARow: boolean }): Promise<Answer[]>;
}

export interface ListenOptions {
  /** What the server answers with; the host's name unless given. */
  readonly name?: string;
  /** Both unless given. */
  readonly protocol?: Protocol;
  readonly address?: string;
}

/** A network namespace that can run programs, serve and probe: a client, a node or a pod. */
export class Host extends Namespace {
  readonly #daemons: Daemon[] = [];
  #prober: Prober | undefined;

  get ip(): string {
    return this.addresses.IPv4;
  }

  get ip6(): string {
    return this.addresses.IPv6;
  }

  route(cidrs: DualStack, via: Host): Promise<void> {
    return this.configure(routeCommands(cidrs, via.addresses));
  }

  /** Starts a program, in a mount namespace of its own. It is killed with the host. */
  override start(command: readonly string[], options?: { name?: string; env?: Environment }): Daemon {
    const daemon = super.start(command, options);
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
      async stop(options) {
        await prober.call('close', handle);
        const streaks = (await history()).filter(({ count }) => count > 1 || !options?.twiceInARow);
        return [...new Set(streaks.map(({ answer }) => answer))];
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
    // The kernel removes a namespace some time later. The link must be gone before its name or address is reused.
    // It may have gone already, with the namespace at its other end.
    await this.configure(['link delete eth0']).catch(() => {});
    await execa('ip', ['netns', 'delete', this.namespace]);
  }

  #startedProber(): Prober {
    this.#prober ??= new Prober(this.namespace);
    return this.#prober;
  }
}
