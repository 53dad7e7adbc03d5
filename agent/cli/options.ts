// What the commands for people share. `run` loads this file too, so it imports nothing large.
import type { Option } from 'commander';
import { flag } from './flags.ts';

export function outputFlag(...formats: [preset: string, ...others: string[]]): Option {
  return flag('-o, --output <format>', 'how to print').choices(formats).default(formats[0]);
}

export function filenameFlag(): Option {
  return flag('-f, --filename <path>', 'read this file or folder, not the cluster; "-" is stdin; repeatable').argParser(
    (path: string, earlier: string[] = []) => [...earlier, path],
  );
}

export function inGroup(heading: string, options: Option[]): Option[] {
  return options.map((option) => option.helpGroup(heading));
}

export function examples(...entries: [purpose: string, command: string][]): string {
  return `\nExamples:\n${entries.map(([purpose, command]) => `  # ${purpose}\n  ${command}`).join('\n\n')}`;
}
