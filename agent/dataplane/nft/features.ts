import type { Diagnostic } from '../../model/diagnostics.ts';
import { systemClock } from '../../util/clock.ts';
import { messageOf } from '../../util/errors.ts';
import { systemExec, ToolError } from '../../util/exec.ts';
import { program } from '../render/program.ts';
import { tableText } from '../render/transaction.ts';
import { Nft } from './nft.ts';

/** What keeps the agent from working on this node. Changes nothing. */
export async function probeFeatures(): Promise<Diagnostic | undefined> {
  const chains = program({
    observe: false,
    closed: 'release',
    guardRange: 'off',
    nodeportAddresses: 'all',
    protectedPorts: [],
    markBit: 0,
    labelBit: 100,
  });
  const table = tableText(chains, () => []);
  const [nft, conntrack] = await Promise.allSettled([
    new Nft(systemExec, systemClock).apply(table, '--check'),
    systemExec.run('conntrack', ['--version']),
  ]);
  if (nft.status === 'rejected') return explainNft(nft.reason);
  const missing = conntrack.status === 'rejected' && conntrack.reason instanceof ToolError && conntrack.reason.missing;
  return missing ? unfit('conntrack is not on PATH', 'install the conntrack package') : undefined;
}

export function explainNft(error: unknown): Diagnostic {
  if (!(error instanceof ToolError))
    return unfit(`cannot write a file for nft (${messageOf(error)})`, 'make /dev/shm or $TMPDIR writable');
  if (error.missing) return unfit('nft is not on PATH', 'install the nftables package');
  if (/not permitted|permission denied/i.test(error.stderr))
    return unfit('nft is not permitted to change the ruleset', 'run as uid 0 with the NET_ADMIN capability');
  return unfit(
    `this node cannot load the rules (${error.message})`,
    "it needs nft 1.0.6 and Linux 5.13 with nf_tables' nat, fib, reject, ct and numgen modules",
  );
}

function unfit(cause: string, fix: string): Diagnostic {
  return { severity: 'error', code: 'kernel', cause, fix };
}
