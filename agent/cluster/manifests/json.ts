// JSON does not go through the YAML parser, which is far slower and needs far more memory.
import { createScanner, printParseErrorCode, visit } from 'jsonc-parser';
import type { Path } from '../../util/json.ts';
import { lineAt, Malformed } from './errors.ts';
import { MAX_NESTING, MAX_YAML_DOCUMENT, NO_SUCH_COMMENTS, type ParsedDocument, tooDeep } from './yaml.ts';

/** What may follow a JSON value: comments, and then another value, a YAML separator or nothing. */
const CONTINUES = /^\s*(?:[{[]|---|\.\.\.|$)/;

/** One JSON value, or several in a row as jq prints them. Missing when the text may be YAML. */
export function jsonDocuments(text: string): ParsedDocument[] | undefined {
  if (!/^\s*[{[]/.test(text)) return undefined;
  const documents: ParsedDocument[] = [];
  for (const [start, json] of splitValues(text)) {
    try {
      documents.push({ value: JSON.parse(json), lineOf: (path) => lineAt(text, start + offsetOf(json, path)) });
    } catch {
      refuseUnlessYaml(text, start, json);
      return undefined;
    }
  }
  return documents;
}

/** `json` is the part of `text` that is not valid JSON. YAML allows # comments, trailing commas and separators. */
function refuseUnlessYaml(text: string, start: number, json: string): void {
  const rest = json.replace(/#.*/g, '');
  if (start > 0 && !CONTINUES.test(rest)) {
    const line = lineAt(text, start) + lineAt(rest, rest.search(/\S/)) - 1;
    throw new Malformed('text follows the end of the JSON', 'delete it, or look for a bracket too many above', line);
  }
  const tooLarge = json.length > MAX_YAML_DOCUMENT && !/^---/m.test(json);
  const options = { disallowComments: true, allowTrailingComma: !tooLarge };
  let fault: { cause: string; offset: number } | undefined;
  visit(json, { onError: (code, offset) => (fault ??= { cause: printParseErrorCode(code), offset }) }, options);
  const line = lineAt(text, start + (fault?.offset ?? 0));
  // YAML would take such a comment for the start of the next key, and so lose that field.
  if (fault?.cause === 'InvalidCommentToken') throw new Malformed(NO_SUCH_COMMENTS, 'delete it', line);
  if (tooLarge)
    throw new Malformed(`invalid JSON (${fault?.cause})`, 'correct it, and check that the file is whole', line);
}

/** Cuts after each bracket that closes an outermost value. */
function* splitValues(text: string): Generator<[start: number, json: string]> {
  const scanner = createScanner(text, true);
  let [start, depth] = [0, 0];
  while (scanner.getPosition() < text.length) {
    scanner.scan();
    const char = text[scanner.getTokenOffset()];
    if ((char === '{' || char === '[') && ++depth > MAX_NESTING) throw tooDeep(text, scanner.getTokenOffset());
    if ((char === '}' || char === ']') && --depth <= 0) {
      yield [start, text.slice(start, scanner.getPosition())];
      start = scanner.getPosition();
    }
  }
  if (text.slice(start).trim() !== '') yield [start, text.slice(start)];
}

function offsetOf(json: string, path: Path): number {
  let best = { offset: 0, steps: 0 };
  const consider = (offset: number, here: Path): void => {
    if (here.length >= best.steps && here.every((step, index) => step === path[index]))
      best = { offset, steps: here.length };
  };
  const onBegin = (offset: number, _length: number, _line: number, _column: number, here: () => Path) =>
    consider(offset, here());
  visit(json, { onObjectBegin: onBegin, onArrayBegin: onBegin, onLiteralValue: (_, ...place) => onBegin(...place) });
  return best.offset;
}
