// Other programs' rules, from nft's JSON (libnftables-json(5)). iptables-nft's rules are among them, but their
// extensions, such as `-m conntrack` and `-j MARK`, show only as {"xt": {"name": ...}}, without their arguments.
import { isMapping } from '../../cluster/manifests/schemas.ts';
import { run } from '../../util/exec.ts';

interface InTable {
  readonly family: string;
  readonly table: string;
}

export interface Rule extends InTable {
  readonly chain: string;
  readonly handle: number;
  readonly expr: readonly unknown[];
}

export interface Chain extends InTable {
  readonly name: string;
  readonly hook?: string;
  readonly policy?: string;
  readonly rules: Rule[];
}

interface Entry {
  readonly table?: { readonly family: string; readonly name: string };
  readonly chain?: Omit<Chain, 'rules'>;
  readonly rule?: Rule;
  readonly set?: { readonly elem?: unknown[] };
  readonly map?: { readonly elem?: unknown[] };
}

/** The rest of its table is a chain or more for each Service, which would cost a small node much memory. */
const KUBE_PROXY_CHAINS = ['services', 'masquerading'];

export class Ruleset {
  readonly chains: readonly Chain[];
  readonly #byName: ReadonlyMap<string, Chain>;

  static async read(): Promise<Ruleset> {
    const entries: Entry[][] = [];
    for (const { table } of await nft('list', 'tables')) {
      if (table === undefined || !['ip', 'ip6', 'inet'].includes(table.family) || table.name === 'poolport') continue;
      const { family, name } = table;
      if (name !== 'kube-proxy') entries.push(await nft('--terse', 'list', 'table', family, name));
      else
        for (const chain of KUBE_PROXY_CHAINS)
          entries.push(await nft('list', 'chain', family, name, chain).catch(() => []));
    }
    return new Ruleset(entries.flat());
  }

  private constructor(entries: readonly Entry[]) {
    this.chains = entries.flatMap(({ chain }) => (chain ? { ...chain, rules: [] } : []));
    this.#byName = new Map(this.chains.map((chain) => [`${chain.family} ${chain.table} ${chain.name}`, chain]));
    for (const { rule } of entries) if (rule) this.chain(rule, rule.chain)?.rules.push(rule);
  }

  get rules(): Rule[] {
    return this.chains.flatMap(({ rules }) => rules);
  }

  chain({ family, table }: InTable, name: string): Chain | undefined {
    return this.#byName.get(`${family} ${table} ${name}`);
  }

  /** Where the rule jumps or goes. */
  targetOf(rule: Rule): Chain | undefined {
    const name = rule.expr.map((part) => at(part, 'jump', 'target') ?? at(part, 'goto', 'target')).find(Boolean);
    return typeof name === 'string' ? this.chain(rule, name) : undefined;
  }
}

async function nft(...args: string[]): Promise<Entry[]> {
  return JSON.parse(await run('nft', ['--json', ...args], { timeoutMs: 60_000 })).nftables;
}

/** The values or keys that an operand stands for: itself, or the elements of an anonymous or named set or map. */
export async function valuesOf(operand: unknown, { family, table }: InTable): Promise<unknown[]> {
  let values = at(operand, 'set') ?? [operand];
  if (typeof operand === 'string' && operand.startsWith('@')) {
    const named = [family, table, operand.slice(1)];
    const entries = await nft('list', 'set', ...named).catch(() => nft('list', 'map', ...named));
    values = entries.flatMap(({ set, map }) => (set ?? map)?.elem ?? []);
  }
  return (Array.isArray(values) ? values : [values])
    .map((value) => (Array.isArray(value) ? value[0] : value))
    .map((value) => at(value, 'elem', 'val') ?? value);
}

/** The value at a path of keys, if it is there. */
export function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((inner, key) => (isMapping(inner) ? inner[key] : undefined), value);
}

/** A value and everything inside it. */
export function* within(value: unknown): Generator<unknown> {
  yield value;
  if (typeof value === 'object' && value !== null) for (const inner of Object.values(value)) yield* within(inner);
}

/** What the rule requires a header field, such as `dport`, to equal. */
export function requiredOf(rule: Rule, field: string): unknown {
  const match = rule.expr
    .map((part) => at(part, 'match'))
    .find((match) => at(match, 'op') !== '!=' && at(match, 'left', 'payload', 'field') === field);
  return at(match, 'right');
}

export function usesExtension(rule: Rule, ...names: string[]): boolean {
  return rule.expr.some((part) => names.some((name) => at(part, 'xt', 'name') === name));
}

/** An address or prefix, as text. */
export function cidrOf(value: unknown): string | undefined {
  if (typeof value === 'string') return value;
  return at(value, 'prefix') ? `${at(value, 'prefix', 'addr')}/${at(value, 'prefix', 'len')}` : undefined;
}

export function placeOf({ family, table, chain, handle }: Rule): string {
  return `${family} ${table} ${chain} (handle ${handle})`;
}
