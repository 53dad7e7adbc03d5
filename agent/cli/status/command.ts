import { Command } from 'commander';
import { stateDirFlag } from '../flags.ts';
import { examples, outputFlag } from '../options.ts';
import type { StatusOptions } from './action.ts';

export function statusCommand(): Command {
  return new Command('status')
    .description("show what this node's agent has programmed")
    .addOption(outputFlag('table', 'json'))
    .addOption(stateDirFlag())
    .addHelpText(
      'after',
      examples(
        ["In the agent's pod", 'kubectl -n poolport-system exec poolport-x7k2p -- poolport status'],
        ['Closed ports that clients keep trying', "poolport status -o json | jq '.ports[] | select(.attempts > 0)'"],
      ),
    )
    .action(async (options: StatusOptions) => (await import('./action.ts')).status(options));
}
