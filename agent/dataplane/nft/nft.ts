import { INPUT, run } from '../../util/exec.ts';
import type { Command } from '../render/transaction.ts';

export async function applyText(text: string, ...flags: string[]): Promise<void> {
  await run('nft', [...flags, '-f', INPUT], { input: text, timeoutMs: timeoutFor(text.length) });
}

export function applyJson(commands: readonly Command[]): Promise<void> {
  return applyText(JSON.stringify({ nftables: commands }), '-j');
}

/** Generous for a slow board with a large table, yet short for a hang on a small one. */
export function timeoutFor(bytes: number): number {
  return 10_000 + Math.round(bytes / 50);
}
