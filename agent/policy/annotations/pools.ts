import { PATTERN, type Patterns, parsePatterns } from '../../model/patterns.ts';
import type { Parsed } from './flaws.ts';
import { parseStrictList } from './lists.ts';

/** Reads `store-*, -store-0001`. */
export function parsePools(text: string): Parsed<Patterns | 'malformed'> {
  const { value, flaws } = parseStrictList(text, (item) => (PATTERN.test(item) ? item : undefined), {
    item: "a pool's name or a pattern",
    consequence: 'the Service is closed',
    fix: 'write names and patterns with commas between them, such as "store-*, -store-0001"',
  });
  if (value === 'malformed') return { value, flaws };
  const cause = 'it only excludes, so the Service is closed in every pool';
  const onlyExcludes = value.every((pattern) => pattern.startsWith('-'));
  return { value: parsePatterns(value), flaws: onlyExcludes ? [{ severity: 'warning', cause, fix: 'add "*"' }] : [] };
}
