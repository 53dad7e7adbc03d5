// The API server, for a person at a laptop: credentials are found where kubectl finds them.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import type { ApiLocation } from '../../model/settings.ts';
import { Fatal, messageOf } from '../../util/errors.ts';
import { printable } from '../../util/text.ts';
import { type ApiClient, hasStatus } from './client.ts';

/** `--kubeconfig`, then $KUBECONFIG, then ~/.kube/config, then the pod's own account. */
export function locate({ kubeconfig, apiServer }: ApiLocation, otherwise = ''): ApiLocation {
  const found = kubeconfig ?? fromVariable() ?? [join(homedir(), '.kube', 'config')].find(existsSync);
  if (found || apiServer || process.env.KUBERNETES_SERVICE_HOST) return { kubeconfig: found, apiServer };
  throw new Fatal(`there is no kubeconfig in $KUBECONFIG or ~/.kube/config; pass --kubeconfig${otherwise}`, 2);
}

/** Of several files, the one whose context kubectl would use. */
function fromVariable(): string | undefined {
  const paths = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const setsContext = (path: string): boolean => {
    try {
      return /current-context"?:[ \t]*["']?\w/.test(readFileSync(path, 'utf8'));
    } catch {
      return false;
    }
  };
  return paths.find(setsContext) ?? paths[0];
}

export function describeFailure(error: unknown, client: ApiClient, resource: string): string {
  if (hasStatus(error, 401))
    return 'the API server rejects these credentials (401); log in again, or pass --kubeconfig';
  if (hasStatus(error, 403)) return printable(`${error.message}; ask for the right to read ${resource}`);
  const cause = printable(messageOf(error));
  return `cannot read ${resource} from ${client.server} (${cause}); check the connection and --kubeconfig`;
}
