// Kubeconfig files, merged as kubectl merges them: the first file to define a name, or the current context, wins.
import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { KubeConfig } from '@kubernetes/client-node';
import * as v from 'valibot';
import { Fatal, messageOf } from '../../util/errors.ts';
import { quote } from '../../util/text.ts';

type KubeconfigParts = Pick<KubeConfig, 'clusters' | 'users' | 'contexts' | 'currentContext'>;

const User = v.object({
  name: v.optional(v.string()),
  user: v.nullish(v.object({ tokenFile: v.nullish(v.string()) })),
});
const TokenFiles = v.object({ users: v.nullish(v.array(User)) });

/** Holds only the chosen context, with its cluster and user. */
export async function readKubeconfig(paths: readonly string[], chosen: string | undefined): Promise<KubeconfigParts> {
  const files = await Promise.all(paths.map(readOne));
  const currentContext = chosen || files.find((file) => file.currentContext)?.currentContext || '';
  const contexts = files.flatMap((file) => file.contexts);
  const context = contexts.find(({ name }) => name === currentContext);
  if (context === undefined) {
    if (currentContext === '') return { clusters: [], users: [], contexts: [], currentContext };
    const names = [...new Set(contexts.map(({ name }) => quote(name)))].slice(0, 10).join(', ');
    const fix = names ? `pass --context with one of: ${names}` : 'check --kubeconfig';
    throw new Fatal(`there is no context ${quote(currentContext)} in ${paths.join(', ')}; ${fix}`, 2);
  }
  const cluster = files.flatMap((file) => file.clusters).find(({ name }) => name === context.cluster);
  // Without a user, the client would leave out the cluster's certificate authority too.
  const user = files.flatMap((file) => file.users).find(({ name }) => name === context.user) ?? { name: context.user };
  return { clusters: cluster ? [cluster] : [], users: [user], contexts: [context], currentContext };
}

async function readOne(path: string): Promise<KubeconfigParts> {
  try {
    const text = legacyHookDecode(readFileSync(path));
    const config = new KubeConfig();
    // kubectl takes a file of nothing but comments, and minds a faulty entry only when it is the chosen one.
    if (/^[ \t]*[^#\s]/m.test(text)) config.loadFromString(text, { onInvalidEntry: 'filter' });
    config.makePathsAbsolute(dirname(path));
    if (!text.includes('tokenFile')) return config;
    // The client ignores kubectl's `tokenFile` key, though it has a provider that rereads such a file.
    const { users } = v.parse(TokenFiles, (await import('yaml')).parse(text, { merge: true }));
    config.users = config.users.map((user) => {
      const file = users?.find(({ name }) => name === user.name)?.user?.tokenFile;
      if (!file || user.authProvider) return user;
      const tokenFile = resolve(dirname(path), file);
      return { ...user, token: undefined, authProvider: { name: 'tokenFile', config: { tokenFile } } };
    });
    return config;
  } catch (error) {
    throw new Fatal(`cannot read kubeconfig ${path} (${messageOf(error).split('\n')[0]}); check --kubeconfig`, 2);
  }
}
