// The proxies that stand between an edge node and its API server. Each listens on the sandbox's gateway.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream';
import { API_SERVER, GATEWAY } from './index.ts';

async function serve(server, scheme, port = 0) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket.on('error', () => {})));
  await once(server.listen(port, GATEWAY.IPv4), 'listening');
  return {
    url: `${scheme}://${GATEWAY.IPv4}:${server.address().port}`,
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

function splice(client, host, port, greeting) {
  const upstream = net.connect(port, host, () => {
    client.write(greeting);
    pipeline(client, upstream, client, () => {});
  });
  upstream.on('error', () => client.destroy());
}

/** A forward proxy that takes CONNECT, and only from `user:password`. */
export async function startHttpProxy(login) {
  const targets = [];
  const server = http.createServer().on('connect', ({ url, headers }, socket) => {
    if (headers['proxy-authorization'] !== `Basic ${btoa(login)}`) return socket.end('HTTP/1.1 407 Who is it\r\n\r\n');
    targets.push(url);
    const { hostname, port } = new URL(`https://${url}`);
    return splice(socket, hostname.replace(/[[\]]/g, ''), port, 'HTTP/1.1 200 OK\r\n\r\n');
  });
  return { ...(await serve(server, 'http')), targets };
}

/** SOCKS 5 to an IPv4 address, with no login. */
export async function startSocksProxy() {
  const targets = [];
  const server = net.createServer(async (socket) => {
    await once(socket, 'data');
    socket.write(Buffer.of(5, 0));
    const [request] = await once(socket, 'data');
    const [host, port] = [request.subarray(4, 8).join('.'), request.readUInt16BE(8)];
    targets.push(`${host}:${port}`);
    splice(socket, host, port, Buffer.of(5, 0, 0, 1, 0, 0, 0, 0, 0, 0));
  });
  return { ...(await serve(server, 'socks5')), targets };
}

/** A load balancer that ends TLS, with the API server's own certificate, and speaks only HTTP/1.1. */
export async function startHttp1Proxy(cluster, port?) {
  const [cert, key] = ['crt', 'key'].map((end) => readFileSync(join(dirname(cluster.kubeconfig), `apiserver.${end}`)));
  const requests = [];
  const server = https.createServer({ cert, key, keepAliveTimeout: 75_000 }, (request, response) => {
    const { method, headers, url } = request;
    requests.push({ url, headers });
    const upstream = https.request(API_SERVER + url, { method, headers, ca: cert, agent: false }, (answer) => {
      const { connection: _, ...rest } = answer.headers;
      response.writeHead(answer.statusCode, rest).flushHeaders();
      pipeline(answer, response, () => {});
    });
    response.on('close', () => upstream.destroy());
    request.pipe(upstream.on('error', () => response.destroy()));
  });
  return { ...(await serve(server, 'https', port)), requests };
}
