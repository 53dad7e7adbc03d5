// Keys that a YAML mapping has twice. kubectl takes the last, so what the first said is lost.
import { type Document, isMap, isNode, isScalar, type Pair, visit, YAMLMap } from 'yaml';

/** The top-level keys that come twice, the line of the first repeat, and the mapping above that line. */
export interface Repeat {
  readonly keys: ReadonlySet<string>;
  readonly line: number;
  readonly before: unknown;
}

/** A key below the top level that comes again with another value. */
export interface Override {
  readonly key: string;
  /** Of the later one. Slow, and meant for warnings. */
  line(): number;
  /** The text of the earlier key and its value. */
  readonly lost: string;
}

type LineAt = (offset: number) => number;

export function repeatIn(document: Document.Parsed, lineAt: LineAt): Repeat | undefined {
  const pairs = isMap(document.contents) ? document.contents.items : [];
  const [seen, keys] = [new Set<string>(), new Set<string>()];
  let first: number | undefined;
  for (const [index, { key }] of pairs.entries()) {
    if (!isScalar(key) || typeof key.value !== 'string') continue;
    if (seen.has(key.value)) first ??= index;
    (seen.has(key.value) ? keys : seen).add(key.value);
  }
  if (first === undefined) return undefined;
  const before = Object.assign(new YAMLMap(), { items: pairs.slice(0, first) }).toJS(document, { maxAliasCount: -1 });
  return { keys, before, line: lineAt(pairs[first]?.key.range[0] ?? 0) };
}

export function overridesIn(document: Document.Parsed, text: string, lineAt: LineAt): Override[] {
  const rangeOf = (node: unknown) => (isNode(node) ? node.range : undefined);
  const textOf = ({ key, value }: Pair): string => text.slice(rangeOf(key)?.[0], rangeOf(value ?? key)?.[1]).trim();
  const overrides: Override[] = [];
  visit(document, {
    Map(_, map) {
      if (map === document.contents) return;
      const seen = new Map<string, Pair>();
      for (const pair of map.items) {
        if (!isScalar(pair.key) || typeof pair.key.value !== 'string') continue;
        const key = pair.key.value;
        const earlier = seen.get(key);
        seen.set(key, pair);
        if (earlier && textOf(earlier) !== textOf(pair))
          overrides.push({ key, lost: textOf(earlier), line: () => lineAt(rangeOf(pair.key)?.[0] ?? 0) });
      }
    },
  });
  return overrides;
}
