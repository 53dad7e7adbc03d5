import { Malformed } from './errors.ts';

/** Text from UTF-8 or UTF-16, with or without a byte-order mark, and with any line ends. */
export function decode(bytes: Uint8Array): string {
  // A stray Latin-1 byte is let through as U+FFFD: it sits in a comment, or in a value that then fails its own check.
  const text = new TextDecoder(encodingOf(bytes))
    .decode(bytes)
    // Joining files with `cat` leaves their marks at the start of lines.
    .replace(/^\uFEFF+/gm, '')
    .replace(/\r+\n|\r+/g, '\n');
  const nul = text.indexOf('\0');
  if (nul >= 0) throw new Malformed('this is not UTF-8 or UTF-16 text', 'save it again as UTF-8', lineAt(text, nul));
  return text;
}

export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let end = text.indexOf('\n'); end >= 0 && end < offset; end = text.indexOf('\n', end + 1)) line++;
  return line;
}

/** A manifest starts with an ASCII character, so a zero beside it gives UTF-16 away. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return 'utf-16be';
  return 'utf-8';
}
