import { Argument, type Command } from 'commander';
import { defineCommand } from '../options.ts';
import { SCRIPTS } from './scripts.ts';

export function completionCommand(): Command {
  return defineCommand('completion', {
    description: 'print the script that completes commands and flags in a shell',
    options: [],
    examples: {
      'In ~/.bashrc': 'eval "$(poolport completion bash)"',
      'In ~/.zshrc, after compinit': 'source <(poolport completion zsh)',
      'In ~/.config/fish/config.fish': 'poolport completion fish | source',
    },
  })
    .addArgument(new Argument('<shell>').choices(Object.keys(SCRIPTS)))
    .action((shell: keyof typeof SCRIPTS) => void process.stdout.write(SCRIPTS[shell]));
}
