import { messageOf } from '../../util/errors.ts';
import { run, ToolError } from '../../util/exec.ts';
import { program } from '../render/program.ts';
import { tableText } from '../render/transaction.ts';
import { applyText } from './nft.ts';

/** What keeps the agent from working on this node, with its fix. Changes nothing. */
export async function probeFeatures(): Promise<string | undefined> {
  const chains = program({
    observe: false,
    closed: 'release',
    guardRange: 'off',
    nodeportAddresses: 'all',
    markBit: 0,
  });
  const [nft, conntrack] = await Promise.allSettled([
    applyText(
      tableText(chains, () => []),
      '--check',
    ),
    run('conntrack', ['--version']),
  ]);
  if (nft.status === 'rejected') return explainNft(nft.reason);
  if (conntrack.status === 'rejected' && conntrack.reason instanceof ToolError && conntrack.reason.missing) {
    return 'conntrack is not on PATH; install the conntrack package';
  }
  return undefined;
}

export function explainNft(error: unknown): string {
  if (!(error instanceof ToolError))
    return `cannot write a file for nft (${messageOf(error)}); make /dev/shm or $TMPDIR writable`;
  if (error.missing) return 'nft is not on PATH; install the nftables package';
  if (/not permitted|permission denied/i.test(error.stderr)) {
    return 'nft is not permitted to change the ruleset; run as uid 0 with the NET_ADMIN capability';
  }
  return `this node cannot load the rules (${error.message}); it needs nft 1.0.6 and Linux 5.13 with nf_tables' nat, fib, reject, ct and numgen modules`;
}
