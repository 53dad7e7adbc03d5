import { delimiter, dirname } from 'node:path';
import { kubernetes } from '../../agent/demo/tools/catalog.ts';
import { fetchTool } from '../../agent/demo/tools/ensure.ts';

export const OLDER_KUBERNETES = { '1.30': '1.30.3', '1.32': '1.32.3' };

/** Returns the paths of kube-apiserver and kube-proxy. */
export async function fetchKubernetes(version): Promise<string[]> {
  return [
    await fetchTool('kube-apiserver', kubernetes('kubernetes-server', OLDER_KUBERNETES[version])),
    await fetchTool('kube-proxy', kubernetes('kubernetes-node', OLDER_KUBERNETES[version])),
  ];
}

/** From now on, the sandbox of this test file starts that version. */
export async function useKubernetes(version): Promise<void> {
  const dirs = (await fetchKubernetes(version)).map((path) => dirname(path));
  process.env.PATH = [...dirs, process.env.PATH].join(delimiter);
}
