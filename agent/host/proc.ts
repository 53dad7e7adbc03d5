// Facts about this node that no API object holds. /proc/net follows our network namespace; /sys may not.
import { readFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { endianness } from 'node:os';
import { onePort, type Ports, type Protocol, portKey } from '../model/ports.ts';

const TCP_LISTEN = '0A';

export function bootId(): string {
  return readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim();
}

/** Missing where the kernel has no such file. */
export function readProc(path: string): string | undefined {
  return orNothing(() => readFileSync(`/proc/${path}`, 'utf8').trim());
}

export function orNothing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** The ports that host processes listen on, apart from those bound to loopback only. */
export async function hostListeners(): Promise<Ports[]> {
  const found = new Map<number, Ports>();
  const add = (protocol: Protocol, port: number): unknown =>
    port > 0 && found.set(portKey(protocol, port), onePort(protocol, port));

  for (const protocol of ['tcp', 'udp'] as const) {
    for (const file of [protocol, `${protocol}6`]) {
      for await (const [, local = '', remote = '', state] of rowsOf(file)) {
        // TCP listeners come first, and the rest can be a hundred thousand connections.
        if (protocol === 'tcp' && state !== TCP_LISTEN) break;
        const [address = '', port = ''] = local.split(':');
        if (remote.endsWith(':0000') && !isLoopbackHex(address)) add(protocol, Number.parseInt(port, 16));
      }
    }
  }
  for await (const row of rowsOf('sctp/eps')) {
    if (row.slice(8).some((address) => !/^(127\.|(0000:){7}0001$)/.test(address))) add('sctp', Number(row[5]));
  }
  return [...found].sort(([a], [b]) => a - b).map(([, ports]) => ports);
}

/** The fields of each line below the heading. A file is missing where the kernel lacks the protocol or the family. */
async function* rowsOf(name: string): AsyncGenerator<string[]> {
  const file = await open(`/proc/net/${name}`).catch(() => undefined);
  try {
    let heading = true;
    for await (const line of file?.readLines({ autoClose: false }) ?? []) {
      if (!heading) yield line.trim().split(/\s+/);
      heading = false;
    }
  } finally {
    await file?.close();
  }
}

/** The kernel prints an address as 32-bit words in host byte order. */
function isLoopbackHex(words: string): boolean {
  const bytes = Buffer.from(words, 'hex');
  const hex = (endianness() === 'LE' ? bytes.swap32() : bytes).toString('hex');
  return /^(7f.{6}|0{20}ffff7f.{6}|0{31}1)$/.test(hex);
}
