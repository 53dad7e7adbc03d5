import { setFlagsFromString } from 'node:v8';
import { Command, CommanderError } from 'commander';
import { cleanupCommand } from './cli/cleanup/command.ts';
import { demoCommand } from './cli/demo/command.ts';
import { doctorCommand } from './cli/doctor/command.ts';
import { explainCommand } from './cli/explain/command.ts';
import { planCommand } from './cli/plan/command.ts';
import { publishedCommand } from './cli/published/command.ts';
import { runCommand } from './cli/run/command.ts';
import { statusCommand } from './cli/status/command.ts';
import { Fatal } from './util/errors.ts';
import { VERSION } from './util/version.ts';

const EXAMPLES = `
Examples:
  poolport plan -f manifests/     which port would be open where
  poolport explain 30080          why, on this node
  poolport demo                   a tour in a sandbox`;

const program = new Command('poolport')
  .description('Decides which ports this node answers on, and programs nftables to match.')
  .version(VERSION)
  .addHelpText('after', EXAMPLES)
  .exitOverride()
  .configureOutput({
    // One line: commander puts its "did you mean" on a second.
    outputError: (text, write) => {
      const line = text
        .trim()
        .replace(/^error: /, '')
        .replaceAll('\n', ' ');
      write(`poolport: ${line}${/[.)]$/.test(line) ? '' : '; see --help'}\n`);
    },
  });

for (const make of [
  runCommand,
  planCommand,
  explainCommand,
  statusCommand,
  doctorCommand,
  publishedCommand,
  cleanupCommand,
  demoCommand,
]) {
  program.addCommand(make().copyInheritedSettings(program));
}

// The first line of the built program tunes V8 for a small agent. The other commands would rather be quick.
program.hook('preAction', (_program, command) => {
  if (command.name() !== 'run') for (const flag of ['--no-optimize-for-size', '--opt']) setFlagsFromString(flag);
});

try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : 2);
  if (!(error instanceof Fatal)) throw error;
  console.error(`poolport: ${error.message}`);
  process.exit(error.exitCode);
}
