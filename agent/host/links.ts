// The node's network links and their addresses.
import { addressesIn } from '../model/addresses.ts';
import type { run } from '../util/exec.ts';
import { readProc } from './proc.ts';

export const IPVS_LINK = 'kube-ipvs0';

interface Link {
  readonly ifname?: string;
  readonly addr_info?: readonly { readonly local?: string; readonly scope?: string }[];
}

/** Unlike `os.networkInterfaces`, includes links that are down or have no address. */
export function linkNames(): Set<string> {
  const lines = readProc('net/dev')?.split('\n').slice(2) ?? [];
  return new Set(lines.map((line) => line.slice(0, line.lastIndexOf(':')).trim()));
}

/** `own` are those that clients can reach. `ipvs` are Service addresses that only IPVS made local. */
export async function readAddresses(exec: typeof run): Promise<{ own: string[]; ipvs: string[] }> {
  const links: Link[] = JSON.parse(await exec('ip', ['-j', 'address']));
  const on = (ipvs: boolean): string[] =>
    addressesIn(
      links
        .filter(({ ifname }) => (ifname === IPVS_LINK) === ipvs)
        .flatMap(({ addr_info = [] }) => addr_info)
        .map(({ local, scope }) => (ipvs || (scope !== 'host' && scope !== 'link') ? local : undefined)),
    );
  const own = on(false);
  return { own, ipvs: on(true).filter((address) => !own.includes(address)) };
}
