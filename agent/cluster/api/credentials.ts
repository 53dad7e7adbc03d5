import { KubeConfig } from '@kubernetes/client-node';
import type { ApiLocation } from '../../model/settings.ts';
import { Fatal } from '../../util/errors.ts';

export interface Located extends ApiLocation {
  /** The files of $KUBECONFIG, in place of `kubeconfig`. */
  readonly merged?: readonly string[];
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
