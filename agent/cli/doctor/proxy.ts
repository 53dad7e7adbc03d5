// Whoever serves Services on this node, and whether poolport can stand in front of it.
import { hasIpvs } from '../../host/proc.ts';
import { familyOf, Networks } from '../../model/addresses.ts';
import { count, some } from '../../util/text.ts';
import { type Facts, legacyTables } from './facts.ts';
import { error, type Finding, note, unseen, warning } from './finding.ts';
import { at, cidrOf, type Rule, type Ruleset, requiredOf, valuesOf } from './ruleset.ts';

const EBPF_LINKS = [
  {
    link: 'cilium_host',
    name: 'Cilium',
    fix: 'set kubeProxyReplacement and nodePort.enabled to false, and run kube-proxy',
  },
  {
    link: 'bpfin.cali',
    name: "Calico's eBPF dataplane",
    fix: 'use its iptables or nftables dataplane, with kube-proxy',
  },
];

export async function checkProxy(facts: Facts): Promise<Finding[]> {
  const links = (await facts.links()).map(({ ifname }) => ifname);
  const nodePortRules = kubeProxyRules(await facts.ruleset());
  const hidden = legacyTables().includes('nat');
  const findings = EBPF_LINKS.filter(({ link }) => links.includes(link)).map(({ link, name, fix }) => {
    // Cilium beside kube-proxy is common, and its links look the same either way.
    const severity = link === 'cilium_host' && (nodePortRules.length > 0 || hidden) ? note : error;
    return severity(`${name} runs here (link ${link}); NodePorts that it serves by eBPF cannot be closed`, fix);
  });
  if (hasIpvs()) {
    const cause = 'kube-proxy runs in IPVS mode (link kube-ipvs0), which poolport has never been run against';
    return [...findings, warning(cause, 'probe a closed port from outside, or move kube-proxy to nftables mode')];
  }
  if (nodePortRules.length > 0) return [...findings, ...(await checkAddresses(facts, nodePortRules))];
  if (hidden) {
    return [
      unseen("kube-proxy's rules may be in iptables-legacy", 'on the host: iptables-legacy -t nat -S KUBE-SERVICES'),
      ...findings,
    ];
  }
  const open = facts.ports.filter(({ state, kind }) => state === 'open' && kind === 'nodePort').length;
  if (findings.length > 0 || (open === 0 && (facts.flags.serve === 'all' || facts.flags.manifests))) return findings;
  const cause = `kube-proxy has no rules here, so nothing serves ${open > 0 ? count(open, 'open NodePort') : 'open NodePorts'}`;
  const fix =
    'restart kube-proxy, which can stay idle after "nft flush ruleset"; on a node without it, use --serve all';
  return [(open > 0 ? error : warning)(cause, fix)];
}

/** The rules by which kube-proxy sends packets to its NodePorts, in nftables or in iptables mode. */
function kubeProxyRules({ chains }: Ruleset): Rule[] {
  return chains
    .filter(
      ({ table, name }) =>
        (table === 'kube-proxy' && name === 'services') || (table === 'nat' && name === 'KUBE-SERVICES'),
    )
    .flatMap(({ rules }) => rules)
    .filter(({ expr }) =>
      expr.some(
        (part) => at(part, 'vmap', 'data') === '@service-nodeports' || at(part, 'jump', 'target') === 'KUBE-NODEPORTS',
      ),
    );
}

/** Where only kube-proxy answers, a NodePort that poolport forwards is served without its pool's limits. */
async function checkAddresses(facts: Facts, rules: readonly Rule[]): Promise<Finding[]> {
  const { nodeportAddresses } = facts.flags;
  if (nodeportAddresses === 'all') return [];
  const cidrs = nodeportAddresses === 'primary' ? ((await facts.node())?.addresses ?? []) : nodeportAddresses;
  if (cidrs.length === 0) return [];
  const ours = new Networks(cidrs);
  const others = (await facts.addresses()).filter((address) => !ours.has(address));
  const beyond = new Set<string>();
  for (const rule of rules) {
    const required = requiredOf(rule, 'daddr');
    const theirs =
      required === undefined
        ? undefined
        : new Networks((await valuesOf(required, rule)).flatMap((value) => cidrOf(value) ?? []));
    for (const address of others) {
      if (familyOf(address) === (rule.family === 'ip6' ? 6 : 4) && (theirs?.has(address) ?? true)) beyond.add(address);
    }
  }
  if (beyond.size === 0) return [];
  const atStake = facts.ports.some(({ state, kind }) => state === 'forwarded' && kind === 'nodePort');
  return [
    (atStake ? warning : note)(
      `kube-proxy also serves NodePorts on ${some([...beyond])}, where poolport does not forward, so openyurt.io/topologyKeys does not hold there`,
      'give kube-proxy --nodeport-addresses=primary, or poolport --nodeport-addresses=all',
    ),
  ];
}
