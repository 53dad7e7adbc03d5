// poolport masquerades every packet that carries its mark bit, and sets that bit on some. Nobody else may use it.

import type { Diagnostic } from '../../model/diagnostics.ts';
import { run } from '../../util/exec.ts';
import { count, some } from '../../util/text.ts';
import { unseen, warning } from './diagnostics.ts';
import { type Facts, unseenLegacy } from './facts.ts';
import { at, placeOf, type Rule, usesXt, within } from './ruleset.ts';

const KUBE_PROXY_BIT = 14;

interface RoutingRule {
  readonly priority: number;
  readonly fwmark?: string;
  readonly fwmask?: string;
}

export async function checkMark(facts: Facts): Promise<Diagnostic[]> {
  const { markBit } = facts.flags;
  const { rules } = await facts.ruleset();
  const users = rules.map((rule) => ({ place: `rule ${placeOf(rule)}`, bits: bitsOf(rule) }));
  for (const family of ['-4', '-6']) {
    // A kernel without IPv6 has no such rules.
    const routing: RoutingRule[] = JSON.parse(await run('ip', [family, '-json', 'rule']).catch(() => '[]'));
    for (const { priority, fwmark, fwmask } of routing) {
      users.push({ place: `"ip ${family} rule" ${priority}`, bits: Number(fwmask ?? fwmark ?? 0) });
    }
  }

  const findings: Diagnostic[] = [];
  const clashing = users.filter(({ bits }) => bits & (1 << markBit)).map(({ place }) => place);
  if (clashing.length > 0) {
    const used = users.reduce((all, { bits }) => all | bits, 1 << KUBE_PROXY_BIT);
    const free = Array.from({ length: 32 }, (_, index) => (markBit + index) % 32).find((bit) => !(used & (1 << bit)));
    const cause = `mark bit ${markBit} (0x${(2 ** markBit).toString(16)}) is also used by ${some(clashing)}, so packets may be masqueraded or routed wrongly`;
    const fix = `set --mark-bit ${free}, which no rule that doctor can read uses`;
    findings.push(warning('mark', cause, free === undefined ? 'free a bit in the other program' : fix));
  }
  // kube-proxy tests the bit that it sets, and nft can show that test.
  const opaque = rules.filter((rule) => usesXt(rule, 'MARK', 'mark') && !rule.chain.startsWith('KUBE-'));
  if (opaque.length > 0) {
    const cause = `nft cannot show the marks of ${count(opaque.length, 'iptables rule')}`;
    findings.push(unseen(cause, 'on the host: iptables-save | grep -i mark'));
  }
  return [...findings, ...unseenLegacy('', 'iptables-legacy-save | grep -i mark')];
}

/** The bits of the packet mark that a rule tests, or turns on. */
function bitsOf({ expr }: Rule): number {
  let bits = 0;
  for (const part of expr) {
    const [left, right] = [at(part, 'match', 'left'), at(part, 'match', 'right')];
    const masked = at(left, '&');
    if (isMark(left)) bits |= union(right);
    else if (Array.isArray(masked) && isMark(masked[0])) bits |= union(masked[1]);
    if (isMark(at(part, 'mangle', 'key'))) bits |= turnedOn(at(part, 'mangle', 'value'));
  }
  return bits;
}

function isMark(expression: unknown): boolean {
  return at(expression, 'meta', 'key') === 'mark';
}

function union(expression: unknown): number {
  return [...within(expression)].reduce<number>((all, value) => (typeof value === 'number' ? all | value : all), 0);
}

function turnedOn(expression: unknown): number {
  if (typeof expression === 'number') return expression;
  const operands = at(expression, '|') ?? at(expression, '^');
  return Array.isArray(operands) ? operands.reduce((all, operand) => all | turnedOn(operand), 0) : 0;
}
