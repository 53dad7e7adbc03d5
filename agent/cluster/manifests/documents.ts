// Text becomes plain values. Strict JSON takes a fast path; the rest, and JSON's errors, go to the YAML parser.
import { messageOf } from '../../util/errors.ts';
import { lineAt } from './decode.ts';
import { Malformed } from './errors.ts';
import { MAX_NESTING, MAX_YAML_DOCUMENT } from './limits.ts';
import { checkDocumentSizes, offsetOf, type Path, tooDeep, yamlDocuments } from './yaml.ts';

export interface Document {
  readonly value: unknown;
  /** Slow, and meant for errors. */
  lineOf(path: Path): number;
}

export function* documentsIn(text: string): Generator<Document> {
  const json = /^\s*[{[]/.test(text) ? jsonDocuments(text) : undefined;
  if (json !== undefined) {
    yield* json;
    return;
  }
  checkDocumentSizes(text);
  for (const document of yamlDocuments(text)) {
    const lineOf = (path: Path): number => lineAt(text, offsetOf(document, path));
    let value: unknown;
    try {
      value = document.toJS({ maxAliasCount: -1 });
    } catch (error) {
      throw new Malformed(`invalid YAML (${messageOf(error)})`, 'check the "<<" keys of this document', lineOf([]));
    }
    yield { value, lineOf };
  }
}

/** One JSON value, or several in a row as jq prints them. Missing when the text is anything else. */
function jsonDocuments(text: string): Document[] | undefined {
  const documents: Document[] = [];
  let start = 0;
  for (const [offset, depth] of bracketsIn(text)) {
    if (depth > MAX_NESTING) throw tooDeep(text, offset);
    if (depth > 0) continue;
    const [from, source] = [start, text.slice(start, offset + 1)];
    try {
      documents.push({ value: JSON.parse(source), lineOf: (path) => lineAt(text, from + jsonOffsetOf(source, path)) });
    } catch (error) {
      // What is small enough may still be YAML, which allows comments and trailing commas.
      if (source.length <= MAX_YAML_DOCUMENT) return undefined;
      const position = Number(/position (\d+)/.exec(messageOf(error))?.[1] ?? 0);
      throw new Malformed(`invalid JSON (${messageOf(error)})`, 'correct it', lineAt(text, from + position));
    }
    start = offset + 1;
  }
  const rest = text.slice(start);
  if (rest.length <= MAX_YAML_DOCUMENT || /^---/m.test(rest)) return rest.trim() === '' ? documents : undefined;
  throw new Malformed('the JSON ends early', 'save the whole file again', lineAt(text, text.length));
}

/** Each bracket outside strings, with the depth after it. */
function* bracketsIn(text: string): Generator<[offset: number, depth: number]> {
  let depth = 0;
  for (let offset = 0; offset < text.length; offset++) {
    const char = text[offset];
    if (char === '"') offset = endOfString(text, offset);
    else if (char === '{' || char === '[') yield [offset, ++depth];
    else if (char === '}' || char === ']') yield [offset, --depth];
  }
}

function endOfString(text: string, start: number): number {
  let offset = start + 1;
  while (offset < text.length && text[offset] !== '"') offset += text[offset] === '\\' ? 2 : 1;
  return offset;
}

/** Where the value at `path` starts in valid JSON, or the nearest thing around it that exists. */
function jsonOffsetOf(json: string, path: Path): number {
  const here: (string | number)[] = [];
  let best = { offset: json.search(/\S/), steps: 0 };
  let previous = '';
  for (let offset = 0; offset < json.length; offset++) {
    const char = json.charAt(offset);
    if (char <= ' ') continue;
    const end = char === '"' ? endOfString(json, offset) : offset;
    const step = here.at(-1);
    if (step !== undefined && '{[,'.includes(previous) && !'}]'.includes(char)) {
      here[here.length - 1] = typeof step === 'number' ? step + 1 : JSON.parse(json.slice(offset, end + 1));
      if (here.length >= best.steps && here.every((step, index) => step === path[index])) {
        best = { offset, steps: here.length };
      }
    }
    if (char === '{' || char === '[') here.push(char === '[' ? -1 : '');
    else if (char === '}' || char === ']') here.pop();
    previous = char;
    offset = end;
  }
  return best.offset;
}
