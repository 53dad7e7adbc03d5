import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { KubeConfig } from '@kubernetes/client-node';
import * as v from 'valibot';
import type { ApiLocation } from '../../model/settings.ts';
import { Fatal, messageOf } from '../../util/errors.ts';

/** From `--kubeconfig`, else from the pod's service account, else none at all for a bare `--api-server`. */
export async function loadCredentials({ kubeconfig, apiServer }: ApiLocation): Promise<KubeConfig> {
  const config = new KubeConfig();
  if (kubeconfig) await loadFile(config, kubeconfig);
  else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  else if (apiServer)
    config.loadFromClusterAndUser({ name: 'api', server: apiServer, skipTLSVerify: false }, { name: '' });
  else throw new Fatal('this is not a pod, so there is no API server to ask; pass --kubeconfig or --api-server', 2);

  config.clusters = config.clusters.map((cluster) => {
    const server = apiServer ?? cluster.server;
    // The client speaks plain HTTP, as yurthub does on loopback, only with this flag.
    return { ...cluster, server, skipTLSVerify: cluster.skipTLSVerify || server.startsWith('http:') };
  });
  if (!URL.canParse(config.getCurrentCluster()?.server ?? '')) {
    throw new Fatal(`${kubeconfig} selects no cluster with a valid server; run "kubectl config use-context"`, 2);
  }
  return config;
}

const Users = v.object({
  users: v.array(v.object({ name: v.string(), user: v.nullish(v.object({ tokenFile: v.optional(v.string()) })) })),
});

async function loadFile(config: KubeConfig, path: string): Promise<void> {
  try {
    config.loadFromFile(path);
    const text = readFileSync(path, 'utf8');
    if (!text.includes('tokenFile')) return;
    // The client ignores kubectl's `tokenFile` key, though it has a provider that rereads such a file.
    const { users } = v.parse(Users, (await import('yaml')).parse(text));
    config.users = config.users.map((user) => {
      const file = users.find(({ name }) => name === user.name)?.user?.tokenFile;
      if (file === undefined || user.authProvider) return user;
      const tokenFile = resolve(dirname(path), file);
      return { ...user, token: undefined, authProvider: { name: 'tokenFile', config: { tokenFile } } };
    });
  } catch (error) {
    throw new Fatal(`cannot read kubeconfig ${path} (${messageOf(error).split('\n')[0]}); check --kubeconfig`, 2);
  }
}
