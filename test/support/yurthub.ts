// A stand-in for OpenYurt's yurthub, before the real API server. Its offline answers follow pkg/yurthub/proxy/local.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { pipeline } from 'node:stream';
import { API_SERVER, GATEWAY } from './index.ts';

/** After an outage, a watch can be slower to catch up than a list is to answer. */
const WATCH_DELAY_MS = 300;

export async function startYurthub(cluster) {
  const cache = new Map();
  const watches = new Set();
  let online = true;

  function forward(request, response, { pathname, searchParams }) {
    const { method, url } = request;
    const { 'accept-encoding': _, host: __, ...headers } = request.headers;
    const options = { method, headers, ca: cluster.api.credentials.ca, agent: false };
    const upstream = https.request(API_SERVER + url, options, (answer) => {
      const chunks = [];
      if (/(services|endpointslices)$/.test(pathname) && !searchParams.has('watch') && answer.statusCode === 200)
        answer.on('data', (chunk) => chunks.push(chunk)).on('end', () => cache.set(pathname, Buffer.concat(chunks)));
      response.writeHead(answer.statusCode, { 'content-type': 'application/json' }).flushHeaders();
      pipeline(answer, response, () => {});
    });
    response.on('close', () => upstream.destroy());
    request.pipe(upstream.on('error', () => response.destroy()));
  }

  const server = http.createServer({ keepAliveTimeout: 75_000 }, (request, response) => {
    const url = new URL(request.url, 'http://yurthub');
    if (url.searchParams.has('watch')) {
      watches.add(response.on('close', () => watches.delete(response)));
      if (online) setTimeout(() => response.destroyed || forward(request, response, url), WATCH_DELAY_MS);
      else response.flushHeaders();
    } else if (online) forward(request, response, url);
    else if (cache.has(url.pathname)) response.end(cache.get(url.pathname));
    else response.writeHead(400).end(JSON.stringify({ code: 400, message: `can not cache for ${url.pathname}` }));
  });
  await once(server.listen(0, GATEWAY.IPv4), 'listening');

  return {
    url: `http://${GATEWAY.IPv4}:${server.address().port}`,
    /** Its watches stay open, and silent. */
    goOffline() {
      online = false;
      for (const response of watches) response.write = () => true;
    },
    goOnline() {
      online = true;
      for (const response of watches) response.destroy();
    },
    close: () => server.close().closeAllConnections(),
  };
}
