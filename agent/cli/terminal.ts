// Text for people. Every piece is escaped here, on its way out, because much of it was written by a cluster's users.

import { styleText } from 'node:util';
import { printable } from '../util/text.ts';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan';
export type Piece = string | { readonly text: string; readonly style: Style | undefined };

const STYLES: Readonly<Record<string, Style>> = {
  open: 'green',
  forwarded: 'cyan',
  closed: 'dim',
  partial: 'yellow',
  refused: 'red',
  ok: 'green',
  note: 'cyan',
  warning: 'yellow',
  error: 'red',
};

export function styled(style: Style, text: string): Piece {
  return { text, style };
}

/** A state or severity, in its colour. */
export function keyword(word: string, text = word): Piece {
  return { text, style: STYLES[word] };
}

export function line(...pieces: Piece[]): string {
  return pieces.map(render).join('');
}

/** Lines whose columns align. */
export function columns(rows: readonly (readonly Piece[])[], indent = ''): string[] {
  const widths: number[] = [];
  for (const row of rows) {
    for (const [index, cell] of row.entries()) widths[index] = Math.max(widths[index] ?? 0, widthOf(cell));
  }
  const padded = (cell: Piece, index: number): string =>
    render(cell) + ' '.repeat((widths[index] ?? 0) - widthOf(cell));
  return rows.map((row) => (indent + row.map(padded).join('  ')).trimEnd());
}

export function table(headings: readonly string[], rows: readonly (readonly Piece[])[]): string[] {
  return columns([headings.map((heading) => styled('bold', heading)), ...rows]);
}

/** Joins blocks of lines, with an empty line between them. */
export function paragraphs(...blocks: (readonly string[])[]): string {
  return blocks
    .filter((block) => block.length > 0)
    .map((block) => `${block.join('\n')}\n`)
    .join('\n');
}

export function json(value: unknown): string {
  return `${JSON.stringify(value, null, 2).split('\n').map(printable).join('\n')}\n`;
}

export function print(text: string): void {
  // `| head` closes the pipe early, which is no failure.
  if (process.stdout.listenerCount('error') === 0) process.stdout.on('error', exitOnClosedPipe);
  process.stdout.write(text);
}

/** One line on stderr, for what does not end the command. */
export function complain(message: string): void {
  console.error(`poolport: ${printable(message)}`);
}

export function duration(seconds: number): string {
  if (seconds < 120) return `${Math.max(0, Math.round(seconds))}s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)}m`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)}h` : `${Math.round(seconds / 86_400)}d`;
}

export function ageOf(time: string): string {
  return duration((Date.now() - Date.parse(time)) / 1000);
}

function render(piece: Piece): string {
  if (typeof piece === 'string') return printable(piece);
  const coloured = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return coloured && piece.style ? styleText(piece.style, printable(piece.text)) : printable(piece.text);
}

function widthOf(piece: Piece): number {
  return printable(typeof piece === 'string' ? piece : piece.text).length;
}

function exitOnClosedPipe(error: NodeJS.ErrnoException): void {
  if (error.code !== 'EPIPE') throw error;
  process.exit();
}
