// Which server to ask, and as whom.
import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import type { ApiAccess, Located } from './credentials.ts';

const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
/** The Kubernetes client takes these for plain HTTP. */
const HTTP_PORTS = ['80', '8080', '8001'];

/** A pod's account is two files. The Kubernetes client would cost the agent megabytes, so only a kubeconfig loads it. */
export async function loadAccess(location: Located): Promise<ApiAccess> {
  const { kubeconfig, merged, context, apiServer } = location;
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port = '' } = process.env;
  const scheme = HTTP_PORTS.includes(port) ? 'http' : 'https';
  const server = apiServer ?? `${scheme}://${isIPv6(host ?? '') ? `[${host}]` : host}:${port}`;
  if (kubeconfig || merged || context || !host || !URL.canParse(server)) {
    return (await import('./credentials.ts')).accessThroughClient(location);
  }
  return {
    server,
    credentials: async () => ({
      headers: { authorization: `Bearer ${readFileSync(`${ACCOUNT}/token`, 'utf8').trim()}` },
      tls: { ca: readFileSync(`${ACCOUNT}/ca.crt`) },
    }),
  };
}
