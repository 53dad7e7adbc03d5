import { Command } from 'commander';
import { stateDirFlag } from '../flags.ts';

const EXAMPLES = `
Stop the agent first. To back out while it runs, label the Node poolport.dev/mode=off instead.

Example:
  poolport cleanup --state-dir /var/lib/poolport`;

export function cleanupCommand(): Command {
  return new Command('cleanup')
    .description('remove the table and the saved state, which opens every port that kube-proxy serves')
    .addOption(stateDirFlag())
    .addHelpText('after', EXAMPLES)
    .action(async ({ stateDir }: { stateDir: string }) => (await import('./action.ts')).cleanup(stateDir));
}
