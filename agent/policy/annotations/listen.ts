import { LABEL_NAME } from '../../model/patterns.ts';
import { quote, trimWhere } from '../../util/text.ts';
import { type Flaw, Flaws, type Parsed } from './flaws.ts';

/** Each pool that is mentioned, and `*`, with whether its first mention opens it. */
export type ListenRule = ReadonlyMap<string, boolean>;

export interface ListenMatch {
  readonly open: boolean;
  /** The entry that decided, as written. Missing when none did. */
  readonly token?: string;
}

/** Evaluates exactly as OpenYurt does. A mistake is pointed out, never repaired: a guess could open a port. */
export function parseListen(text: string): Parsed<ListenRule> {
  const rule = new Map<string, boolean>();
  const flaws = new Flaws();
  for (const entry of text.split(',')) {
    const token = trimAsGo(entry);
    if (token === '') continue;
    const open = !token.startsWith('-');
    const name = open ? token : token.slice(1);
    if (!rule.has(name)) rule.set(name, open);
    else if (name !== '*') flaws.warning(`${quote(name)} is named twice, and the first mention wins`, 'remove one');
    if (name !== '*' && !LABEL_NAME.test(name)) flaws.warning(...explainBadName(token, text));
  }
  if (![...rule.values()].includes(true)) flaws.warning('the Service is closed in every pool', suggestOpening(rule));
  return { value: rule, flaws: flaws.list };
}

export function matchListen(rule: ListenRule, pool: string): ListenMatch {
  const name = rule.has(pool) ? pool : '*';
  const open = rule.get(name);
  return open === undefined ? { open: false } : { open, token: open ? name : `-${name}` };
}

/** Needs to know a pool, so it cannot be part of parsing. */
export function caseFlaw(rule: ListenRule, pool: string): Flaw | undefined {
  if (rule.has(pool)) return undefined;
  for (const name of rule.keys()) {
    if (name.length !== pool.length || name.toLowerCase() !== pool.toLowerCase()) continue;
    const cause = `${quote(name)} differs from pool ${pool} by case only`;
    return { severity: 'warning', cause, fix: `names are case-sensitive, so write ${quote(pool)}` };
  }
  return undefined;
}

/** Go's white space has U+0085, and not U+FEFF. JavaScript's is the other way round. */
function trimAsGo(text: string): string {
  return trimWhere(text, /\p{White_Space}/u);
}

function explainBadName(token: string, text: string): [cause: string, fix: string] {
  if (text.slice(0, 64).trimStart().startsWith('[')) return ['the value is a JSON list', 'write it as "foo, bar"'];
  const entry = quote(token);
  if (/[，、]/.test(token)) return [`${entry} has a full-width comma`, 'use an ASCII comma'];
  if (/^-\s/.test(token)) return [`${entry} has a space after the minus, so it closes nothing`, 'remove the space'];
  if (/[\s;|]/.test(token)) return [`the names in ${entry} are not separated by a comma`, 'write "foo, bar"'];
  if (token.includes('*'))
    return [
      `${entry} matches no pool, since "*" is not a pattern`,
      'name each pool, or use poolport.dev/pools, which takes patterns',
    ];
  return [`${entry} cannot be a pool's name`, 'use letters, digits, "-", "_" and ".", without quotes'];
}

function suggestOpening(rule: ListenRule): string {
  if (rule.size === 0 || rule.has('*')) return 'name a pool, or "*" for all of them';
  return `${quote(`${[...rule.keys()].map((name) => `-${name}`).join(', ')}, *`)} was probably meant`;
}
