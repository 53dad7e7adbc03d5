/** The tour's pods answer with their name, and this process is their client. */
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, isIPv6 } from 'node:net';
import { codeOf, messageOf } from '../../util/errors.ts';
import type { Daemon } from '../daemon.ts';
import type { Namespace } from './namespace.ts';

export const ECHO_PORT = 8080;
const TIMEOUT_MS = 2000;

const SERVER = `
  const name = process.argv[1];
  net.createServer((socket) => socket.on('error', () => {}).end(name)).listen(${ECHO_PORT});
  const udp = dgram.createSocket('udp6', (_, from) => udp.send(name, from.port, from.address));
  udp.bind(${ECHO_PORT}, () => console.log('listening'));`;

export async function startEchoServer(pod: Namespace): Promise<Daemon> {
  const server = pod.start([process.execPath, '--eval', SERVER, pod.name]);
  await server.until('its ports', () => server.lines.includes('listening'));
  return server;
}

export interface Target {
  readonly address: string;
  readonly port: number;
  readonly protocol: 'tcp' | 'udp';
  readonly source: string;
}

/** Makes one new connection. Returns the name of the pod that answered, `refused`, `timeout`, or another error. */
export async function ask({ address, port, protocol, source }: Target): Promise<string> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    if (protocol === 'tcp') {
      const socket = connect({ host: address, port, localAddress: source, signal }).on('error', () => {});
      return String(await once(socket, 'data'));
    }
    const socket = createSocket({ type: isIPv6(address) ? 'udp6' : 'udp4', signal });
    socket.bind(0, source, () => socket.connect(port, address, () => socket.send('?')));
    return String((await once(socket, 'message', { signal }))[0]);
  } catch (error) {
    if (signal.aborted) return 'timeout';
    return codeOf(error) === 'ECONNREFUSED' ? 'refused' : messageOf(error);
  }
}
