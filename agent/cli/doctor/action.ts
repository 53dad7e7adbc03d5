import { messageOf } from '../../util/errors.ts';
import { count } from '../../util/text.ts';
import { columns, json, keyword, type Piece, paragraphs, print, styled } from '../terminal.ts';
import { checkAgent, checkPool, checkSource } from './cluster.ts';
import { checkDnat } from './dnat.ts';
import { type AgentFlags, Facts } from './facts.ts';
import { type Finding, SEVERITIES, unseen } from './finding.ts';
import { checkForward } from './forward.ts';
import { checkConntrack, checkKernel } from './kernel.ts';
import { checkMark } from './mark.ts';
import { checkProxy } from './proxy.ts';

export interface DoctorOptions extends AgentFlags {
  readonly output: 'text' | 'json';
  readonly strict: boolean;
}

interface Check {
  readonly name: string;
  readonly subject: string;
  run(facts: Facts): Finding[] | Promise<Finding[]>;
}

const CHECKS: readonly Check[] = [
  { name: 'kernel', subject: "privileges, nft, and the kernel's features", run: checkKernel },
  { name: 'agent', subject: 'running, ready and enforcing', run: checkAgent },
  { name: 'source', subject: "the agent's RBAC, or its manifests", run: checkSource },
  { name: 'pool', subject: 'the Node and its pool label', run: checkPool },
  { name: 'proxy', subject: "kube-proxy's rules and addresses; IPVS and eBPF", run: checkProxy },
  { name: 'forward', subject: "other programs' forward chains", run: checkForward },
  { name: 'dnat', subject: "other programs' DNAT rules in the guard range", run: checkDnat },
  { name: 'mark', subject: 'other users of the mark bit', run: checkMark },
  { name: 'conntrack', subject: 'room in the table', run: checkConntrack },
];

export async function doctor(options: DoctorOptions): Promise<void> {
  const facts = await Facts.gather(options);
  const results = await Promise.all(CHECKS.map(async (check) => ({ ...check, findings: await attempt(check, facts) })));
  const all = results.flatMap(({ name, findings }) => findings.map((finding) => ({ check: name, ...finding })));
  if (all.some(({ severity }) => severity === 'error' || (options.strict && severity === 'warning'))) {
    process.exitCode = 1;
  }
  if (options.output === 'json')
    return print(json({ format: 1, checks: CHECKS.map(({ name }) => name), findings: all }));

  const rows = results.flatMap(({ name, subject, findings }): Piece[][] => {
    if (findings.length === 0) return [[keyword('ok'), name, styled('dim', subject)]];
    return findings.flatMap(({ severity, cause, fix }) => [
      [keyword(severity), name, cause],
      ['', '', `${severity === 'unseen' ? 'to see' : 'fix'}: ${fix}`],
    ]);
  });
  print(paragraphs(columns(rows), [summary(all)]));
}

/** A check that cannot run says so, and never counts as passed. */
async function attempt(check: Check, facts: Facts): Promise<Finding[]> {
  try {
    return await check.run(facts);
  } catch (error) {
    const [cause = '', fix = 'mend that, and run doctor again'] = messageOf(error).split('; ');
    return [unseen(`not checked: ${cause}`, fix)];
  }
}

function summary(findings: readonly Finding[]): string {
  const parts = SEVERITIES.flatMap((severity) => {
    const amount = findings.filter((finding) => finding.severity === severity).length;
    return amount === 0 ? [] : count(amount, severity === 'unseen' ? 'blind spot' : severity);
  });
  return `${parts.join(', ') || 'No findings'}.`;
}
