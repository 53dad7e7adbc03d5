// Would another program's forward chain drop a connection that poolport has just sent to a pod?
import { Networks } from '../../model/addresses.ts';
import { type Facts, legacyTables } from './facts.ts';
import { error, type Finding, unseen, warning } from './finding.ts';
import { at, type Chain, cidrOf, type Rule, type Ruleset, requiredOf, usesExtension, within } from './ruleset.ts';

type Fate = 'accept' | 'drop' | 'return';

const VERDICTS = ['accept', 'drop', 'reject', 'return', 'jump', 'goto'];
const HARMLESS = ['counter', 'log', 'comment'];
const HARMLESS_EXTENSIONS = ['comment', 'LOG', 'NFLOG', 'DROP', 'REJECT'];

export async function checkForward(facts: Facts): Promise<Finding[]> {
  const ruleset = await facts.ruleset();
  const podCidrs = (await facts.node().catch(() => undefined))?.podCidrs ?? [];
  const findings = ruleset.chains
    .filter(({ hook }) => hook === 'forward')
    .flatMap((chain) => {
      const walk = new Walk(ruleset, podCidrs);
      const fate = walk.through(chain);
      if ((fate === 'return' ? chain.policy : fate) !== 'drop') return [];
      const place = `${chain.family} ${chain.table} ${chain.name}`;
      const cause = `chain ${place} drops forwarded packets, and kube-proxy's exception does not cover poolport's`;
      const fix =
        chain.name === 'FORWARD'
          ? `on the host: ${chain.family === 'ip6' ? 'ip6tables' : 'iptables'} -I FORWARD -m conntrack --ctstate DNAT -j ACCEPT`
          : `nft insert rule ${place} ct status dnat accept`;
      if (walk.doubtful)
        return warning(`${cause}, unless a rule that doctor cannot judge accepts them`, `if none does, ${fix}`);
      return (facts.ports.some(({ state }) => state === 'forwarded') ? error : warning)(cause, fix);
    });
  if (legacyTables().includes('filter')) {
    findings.push(unseen('iptables-legacy has a filter table', 'on the host: iptables-legacy -S FORWARD'));
  }
  return findings;
}

/** Follows a new, translated connection to a pod through the rules that surely match it. */
class Walk {
  /** It passed a rule that accepts, and may or may not match. */
  doubtful = false;
  readonly #ruleset: Ruleset;
  readonly #podCidrs: readonly string[];

  constructor(ruleset: Ruleset, podCidrs: readonly string[]) {
    this.#ruleset = ruleset;
    this.#podCidrs = podCidrs;
  }

  /** The kernel refuses loops of jumps, so this ends. */
  through({ rules }: Chain): Fate {
    for (const rule of rules) {
      const has = (verdict: string): boolean => rule.expr.some((part) => at(part, verdict) !== undefined);
      const truths = rule.expr.map((part) => this.#holds(part, rule));
      if (truths.includes(false)) continue;
      const target = this.#ruleset.targetOf(rule);
      if (truths.includes(undefined)) {
        this.doubtful ||= has('accept') || has('vmap') || target !== undefined;
        continue;
      }
      if (has('accept')) return 'accept';
      if (has('drop') || has('reject') || usesExtension(rule, 'DROP', 'REJECT')) return 'drop';
      const fate = target && this.through(target);
      if (fate === 'accept' || fate === 'drop') return fate;
      if (has('return') || has('goto')) return 'return';
    }
    return 'return';
  }

  /** Missing when that depends on the packet, or cannot be read. */
  #holds(part: unknown, rule: Rule): boolean | undefined {
    if ([...VERDICTS, ...HARMLESS].some((key) => at(part, key) !== undefined)) return true;
    if (HARMLESS_EXTENSIONS.some((name) => at(part, 'xt', 'name') === name)) return true;
    const match = at(part, 'match');
    if (at(match, 'op') === '!=') return undefined;
    const wanted = [...within(at(match, 'right'))];
    if (at(match, 'left', 'ct', 'key') === 'status') return wanted.includes('dnat');
    if (at(match, 'left', 'ct', 'key') === 'state') return wanted.includes('new');
    const cidr = at(match, 'left', 'payload', 'field') === 'daddr' ? cidrOf(requiredOf(rule, 'daddr')) : undefined;
    if (cidr?.includes('/') && this.#podCidrs.some((pods) => new Networks([cidr]).has(pods.split('/')[0] ?? '')))
      return true;
    return undefined;
  }
}
