import { loadCredentials } from '../cluster/api/credentials.ts';
import { locate } from '../cluster/api/locate.ts';
import type { ApiLocation } from '../model/settings.ts';

/** The namespace that kubectl would use without `-n`. */
export async function currentNamespace(options: ApiLocation): Promise<string> {
  const config = await loadCredentials(locate(options));
  return config.getContextObject(config.getCurrentContext())?.namespace || 'default';
}
