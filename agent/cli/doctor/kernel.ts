import { probeFeatures } from '../../dataplane/nft/features.ts';
import { readProc } from '../../host/proc.ts';
import { familyOf } from '../../model/addresses.ts';
import type { Diagnostic } from '../../model/diagnostics.ts';
import { error, warning } from './diagnostics.ts';
import type { Facts } from './facts.ts';

const NEARLY_FULL = 0.9;

export async function checkKernel(facts: Facts): Promise<Diagnostic[]> {
  const findings: Diagnostic[] = [];
  const trouble = await probeFeatures();
  if (trouble) findings.push(trouble);
  const podCidrs = (await facts.node().catch(() => undefined))?.podCidrs ?? [];
  const switches = ['net/ipv4/ip_forward'];
  if (podCidrs.some((cidr) => familyOf(cidr) === 6)) switches.push('net/ipv6/conf/all/forwarding');
  for (const path of switches.filter((path) => readProc(`sys/${path}`) === '0')) {
    const name = path.replaceAll('/', '.');
    const cause = `${name} is 0, so no packet from outside reaches a pod`;
    findings.push(error('ip_forward', cause, `on the host: sysctl ${name}=1`));
  }
  return findings;
}

export function checkConntrack(): Diagnostic[] {
  const [used = 0, max = 0] = ['count', 'max'].map((name) =>
    Number(readProc(`sys/net/netfilter/nf_conntrack_${name}`)),
  );
  // Without the module there is no table yet, and a maximum of 0 is no limit.
  if (!(max > 0 && used >= max * NEARLY_FULL)) return [];
  const fix = "raise net.netfilter.nf_conntrack_max on the host, and kube-proxy's --conntrack-min, which resets it";
  return used >= max
    ? [error('conntrack', `the conntrack table is full (${used} of ${max}), so new connections can be dropped`, fix)]
    : [warning('conntrack', `the conntrack table is nearly full (${used} of ${max})`, fix)];
}
