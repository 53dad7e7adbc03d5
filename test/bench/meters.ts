// What a program on a node uses of the processor, the link to the API server and the disk.
import { statSync, watch } from 'node:fs';
import { join } from 'node:path';
import { API_PORT } from '../support/index.ts';
import { cpuSeconds } from './usage.ts';

export const PROXY_PORT = API_PORT + 1;
const IPV6_HEADER_EXTRA = 20;

/** Agents reach the API server over IPv4, and kube-proxy over IPv6. */
const COUNTERS = `table inet meters {
  counter in4 {}; counter out4 {}; counter in6 {}; counter out6 {};
  chain received { type filter hook input priority 0; tcp sport ${API_PORT}-${PROXY_PORT} counter name meta nfproto map { ipv4 : in4, ipv6 : in6 }; };
  chain sent { type filter hook output priority 0; tcp dport ${API_PORT}-${PROXY_PORT} counter name meta nfproto map { ipv4 : out4, ipv6 : out6 }; };
}`;

export const installCounters = (node) => node.nft(COUNTERS);

export function meter(subject, node, daemon, family = 4) {
  let written = 0;
  const { stateDir } = node.agent;
  const watcher = watch(stateDir, (_event, name) => {
    if (family === 4 && /^(snapshot\.json|boot\.nft)$/.test(name))
      written += statSync(join(stateDir, name), { throwIfNoEntry: false })?.size ?? 0;
  });
  /** Whole IP packets, as if all were IPv4. */
  const bytes = async (name) => {
    const [, packets, total] = /packets (\d+) bytes (\d+)/.exec(
      await node.nft(`list counter inet meters ${name}${family}`),
    );
    return total - (family === 6 ? packets * IPV6_HEADER_EXTRA : 0);
  };
  const read = async () => ({
    cpu: cpuSeconds(daemon),
    received: await bytes('in'),
    sent: await bytes('out'),
    written,
  });
  return { subject, node, daemon, isAgent: family === 4, read, stop: () => watcher.close() };
}

/** Each meter, with what it used while `work` ran. */
export async function usedDuring(meters, work) {
  const before = await Promise.all(meters.map(({ read }) => read()));
  await work();
  const after = await Promise.all(meters.map(({ read }) => read()));
  return meters.map((one, index) => [one, (field) => after[index][field] - before[index][field]]);
}
