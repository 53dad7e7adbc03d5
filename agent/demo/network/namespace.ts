import { execa } from 'execa';
import { Daemon, type Environment } from '../daemon.ts';
import type { DualStack } from './addresses.ts';

/** A network namespace that can run programs: a client, a node or a pod. `topology.ts` creates and connects it. */
export class Namespace {
  readonly name: string;
  readonly addresses: DualStack;
  /** The name that `ip netns` knows; the file is /run/netns/NAME. */
  readonly namespace: string;

  constructor(name: string, addresses: DualStack, namespace = name) {
    this.name = name;
    this.addresses = addresses;
    this.namespace = namespace;
  }

  /** Runs `ip` commands, such as `address add 192.0.2.99/24 dev eth0`. */
  configure(commands: readonly string[]): Promise<void> {
    return ipBatch(commands, this.namespace);
  }

  /** Ignores settings that this kernel lacks. */
  async sysctl(...settings: string[]): Promise<void> {
    await this.run('sysctl', '--quiet', '--ignore', '--write', ...settings);
  }

  /** Runs a program to its end and returns its output. Throws if it fails. */
  async run(...command: string[]): Promise<string> {
    return (await execa('ip', ['netns', 'exec', this.namespace, ...command])).stdout;
  }

  /** Starts a program, in a mount namespace of its own. */
  start(command: readonly string[], { name = command[0], env }: { name?: string; env?: Environment } = {}): Daemon {
    return new Daemon(`${name} on ${this.name}`, ['ip', 'netns', 'exec', this.namespace, ...command], env);
  }
}

export async function ipBatch(commands: readonly string[], namespace?: string): Promise<void> {
  await execa('ip', [...(namespace ? ['-netns', namespace] : []), '-batch', '-'], { input: commands.join('\n') });
}
