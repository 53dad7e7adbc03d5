import type { Command } from 'commander';
import { nftFlag, stateDirFlag } from '../flags.ts';
import { defineCommand } from '../options.ts';

export function cleanupCommand(): Command {
  return defineCommand('cleanup', {
    description: 'remove the table and the saved state, which opens every port that kube-proxy serves',
    options: [stateDirFlag(), nftFlag()],
    examples: {
      'Stop the agent first. To back out while it runs, label the Node poolport.dev/mode=off instead':
        'poolport cleanup --state-dir /var/lib/poolport',
    },
  }).action(async ({ stateDir, nft }: { stateDir: string; nft: string[] }) =>
    (await import('./action.ts')).cleanup(stateDir, nft),
  );
}
