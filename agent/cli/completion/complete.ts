// Completes a command line from the commands' own definitions, in the format that kubectl expects of a plugin.
import type { Command, Option } from 'commander';

/** The last line says whether the shell should offer file names. */
const FILES = ':0';
const NO_FILES = ':4';

/** `words` follow the program's name. The last is the one being typed, and may be empty. */
export function complete(program: Command, words: readonly string[]): string {
  // bash splits `--output=json` into three words.
  const typed = words.slice(0, -1).filter((word) => word !== '=');
  const current = words.at(-1)?.replace(/^=$/, '') ?? '';
  let command = program;
  for (const word of typed) command = command.commands.find((sub) => sub.name() === word) ?? command;

  const help = command.createHelp();
  const options = help.visibleOptions(command);
  const [, joined] = /^(--[^=]+)=/.exec(current) ?? [];
  const flag = joined ?? typed.at(-1);
  const pending = options.find(({ long, short, required }) => required && flag && [long, short].includes(flag));
  if (pending && takesPath(pending)) return `${FILES}\n`;

  const candidates = (): string[] => {
    if (pending) return (pending.argChoices ?? []).map((choice) => (joined ? `${joined}=${choice}` : choice));
    if (current.startsWith('-')) return options.map(({ long, description }) => `${long}\t${description}`);
    return [
      ...help.visibleCommands(command).map((sub) => `${sub.name()}\t${sub.description()}`),
      ...command.registeredArguments.flatMap(({ argChoices }) => argChoices ?? []),
    ];
  };
  return [...candidates().filter((line) => line.startsWith(current)), NO_FILES, ''].join('\n');
}

function takesPath({ flags }: Option): boolean {
  return flags.endsWith('<path>');
}
