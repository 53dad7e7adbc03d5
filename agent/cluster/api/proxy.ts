// The way to the API server: straight, or through the proxy that kubectl would choose.
import { once } from 'node:events';
import net from 'node:net';
import type { Duplex } from 'node:stream';
import { canonicalAddress, canonicalNetwork, isLoopback, Networks } from '../../model/addresses.ts';
import { Fatal, messageOf } from '../../util/errors.ts';

const DEFAULT_PORTS = new Map([
  ['http:', 80],
  ['https:', 443],
  ['socks5:', 1080],
  ['socks5h:', 1080],
]);

export function endpointOf({ hostname, port, protocol }: URL): { host: string; port: number } {
  return { host: hostname.replace(/^\[(.*)\]$/, '$1'), port: Number(port || DEFAULT_PORTS.get(protocol)) };
}

/**
 * The kubeconfig's `proxy-url`, else the variables by the rules of Go's net/http.
 * npm's libraries follow curl, whose NO_PROXY has no CIDRs, and a cluster's NO_PROXY is mostly CIDRs.
 */
export function proxyFor(server: URL, configured: string | undefined, env = process.env): URL | undefined {
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const text = (configured || (isExempt(server, read('NO_PROXY')) ? '' : read(variable))).trim();
  if (text === '') return undefined;
  const url = text.includes('://') ? text : `http://${text}`;
  if (URL.canParse(url) && DEFAULT_PORTS.has(new URL(url).protocol)) return new URL(url);
  // The value may hold a password, so it is not shown.
  const source = configured ? "the kubeconfig's proxy-url" : variable;
  throw new Fatal(`${source} is not an http, https or socks5 URL; write one such as http://proxy.example:3128`, 2);
}

function isExempt(server: URL, noProxy: string): boolean {
  const { host, port } = endpointOf(server);
  const address = canonicalAddress(host);
  if (address === undefined ? host === 'localhost' : isLoopback(address)) return true;
  return noProxy.split(',').some((item) => {
    const text = item.trim().toLowerCase();
    if (text === '*') return true;
    const [, name = text, onlyPort = port] = /^\[(.*)\]:(\d+)$/.exec(text) ?? /^([^:]*):(\d+)$/.exec(text) ?? [];
    if (Number(onlyPort) !== port) return false;
    if (address !== undefined) {
      const network = canonicalNetwork(name);
      return network !== undefined && new Networks([network]).has(address);
    }
    // "example.com" is that host and those below it. ".example.com" and "*.example.com" are only those below.
    return /^\*?\./.test(name) ? host.endsWith(name.replace(/^\*/, '')) : `.${host}`.endsWith(`.${name}`);
  });
}

/** A plain connection to the server. The signal ends the attempt. */
export async function dial(server: URL, proxy: URL | undefined, signal: AbortSignal): Promise<Duplex> {
  if (proxy === undefined) return connect(server, signal);
  try {
    return await (proxy.protocol.startsWith('socks') ? throughSocks : throughHttp)(server, proxy, signal);
  } catch (error) {
    throw new Error(`through the proxy ${proxy.host}: ${messageOf(error)}`);
  }
}

async function connect(url: URL, signal: AbortSignal): Promise<net.Socket> {
  const socket = net.connect({ ...endpointOf(url), noDelay: true, signal }).on('error', () => {});
  await once(socket, 'connect');
  return socket;
}

async function throughHttp(server: URL, proxy: URL, signal: AbortSignal): Promise<Duplex> {
  const { HttpProxyAgent } = await import('./proxy-libraries.ts');
  const proxyRequestOptions = { headers: {}, hostname: endpointOf(proxy).host, signal };
  const agent = new HttpProxyAgent({ proxy, proxyRequestOptions, keepAlive: true });
  // `hostname` keeps the brackets that CONNECT needs around an IPv6 address.
  const target = { host: server.hostname, port: endpointOf(server).port };
  return new Promise((resolve, reject) => {
    agent.createConnection(target, (error, socket) => (error ? reject(error) : resolve(socket)));
  });
}

async function throughSocks(server: URL, proxy: URL, signal: AbortSignal): Promise<Duplex> {
  const { SocksClient } = await import('./proxy-libraries.ts');
  const [userId, password] = [proxy.username, proxy.password].map(decodeURIComponent);
  const { socket } = await SocksClient.createConnection({
    command: 'connect',
    proxy: { ...endpointOf(proxy), type: 5, userId, password },
    destination: endpointOf(server),
    existing_socket: await connect(proxy, signal),
  });
  return socket;
}
