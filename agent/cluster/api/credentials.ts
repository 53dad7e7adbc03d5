import type { OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node';
import type { ApiLocation } from '../../model/settings.ts';
import { Fatal } from '../../util/errors.ts';
import type { Request } from './transport.ts';

export interface Located extends ApiLocation {
  /** The files of $KUBECONFIG, in place of `kubeconfig`. */
  readonly merged?: readonly string[];
}

export interface ApiAccess {
  readonly server: string;
  readonly proxyUrl?: string;
  /** For one request, since tokens are rotated. */
  credentials(): Promise<Pick<Request, 'headers' | 'tls'>>;
}

/** From kubeconfig files, else from the pod's service account, else none at all for a bare `--api-server`. */
export async function loadCredentials({ kubeconfig, merged, apiServer, context }: Located): Promise<KubeConfig> {
  const config = new KubeConfig();
  const files = kubeconfig ? [kubeconfig] : merged;
  if (files) config.loadFromOptions(await (await import('./kubeconfig.ts')).readKubeconfig(files, context));
  else if (context) throw new Fatal('--context needs a kubeconfig, and there is none; pass --kubeconfig', 2);
  else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  else if (apiServer)
    config.loadFromClusterAndUser({ name: 'api', server: apiServer, skipTLSVerify: false }, { name: '' });
  else throw new Fatal('this is not a pod, so there is no API server to ask; pass --kubeconfig or --api-server', 2);

  config.clusters = config.clusters.map((cluster) => {
    const server = apiServer ?? cluster.server;
    // The client speaks plain HTTP, as yurthub does on loopback, only with this flag.
    return { ...cluster, server, skipTLSVerify: cluster.skipTLSVerify || server.startsWith('http:') };
  });
  const server = config.getCurrentCluster()?.server ?? '';
  if (URL.canParse(server) && /^https?:/i.test(server)) return config;
  throw new Fatal(`${files?.join(', ')} selects no cluster with a valid server; run "kubectl config use-context"`, 2);
}

export async function accessThroughClient(location: Located): Promise<ApiAccess> {
  const config = await loadCredentials(location);
  const { server = '', proxyUrl } = config.getCurrentCluster() ?? {};
  return { server, proxyUrl, credentials: () => credentialsIn(config) };
}

async function credentialsIn(config: KubeConfig): ReturnType<ApiAccess['credentials']> {
  const given: OutgoingHttpHeaders = {};
  const options: RequestOptions = { headers: given };
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, servername, auth, rejectUnauthorized } = options;
  const { Authorization: bearer, ...headers } = given;
  if (typeof bearer === 'string') headers.authorization = bearer.trim();
  else if (auth) headers.authorization = `Basic ${Buffer.from(auth).toString('base64')}`;
  return { headers, tls: { ca, cert, key, servername, ...(rejectUnauthorized === false && { rejectUnauthorized }) } };
}
