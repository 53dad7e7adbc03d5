// What is sent to nft, as plain data: JSON for a difference, text for a whole table.
import { groupBy } from '../../util/collections.ts';
import { type Element, element, fieldsJson, type Json, type NftSet } from './element.ts';
import type { Chain } from './rules/phrases.ts';
import { ALL_PROTOCOLS, EXTRA_CHAINS, GUARD, PROTOCOL_NUMBERS, SETS, SETTLING, TABLE, TABLE_NAME } from './schema.ts';
import type { Delta } from './tracker.ts';

export type Command = Readonly<Partial<Record<'add' | 'delete' | 'flush', Json>>>;

const IN_TABLE = { family: TABLE.family, table: TABLE.name };

/** New chains are not among these commands: see `chainsText`. */
export function deltaCommands({ deleted, added }: Delta): Command[] {
  const commands: Command[] = [];
  const gone = groupBy(deleted, ({ set }) => set);
  for (const [set, elements] of gone) {
    if (set === EXTRA_CHAINS) continue;
    commands.push({
      delete: { element: { ...IN_TABLE, name: set.name, elem: elements.map(({ key }) => fieldsJson(key, set.key)) } },
    });
  }
  for (const [set, elements] of groupBy(added, ({ set }) => set))
    if (set !== EXTRA_CHAINS) commands.push(addElements(set, elements));
  if (added.some(({ set }) => set.flags?.includes('interval') && set.key.length > 1))
    commands.push(flush(SETTLING), {
      add: { element: { ...IN_TABLE, name: SETTLING.name, elem: [PROTOCOL_NUMBERS.tcp] } },
    });
  for (const { name } of gone.get(EXTRA_CHAINS)?.map(extraChain) ?? []) {
    commands.push({ flush: { chain: { ...IN_TABLE, name } } }, { delete: { chain: { ...IN_TABLE, name } } });
  }
  return commands;
}

/** Flushes first, because adding an element again does not renew it, and deleting an expired one fails. */
export function guardCommands(seconds: number): Command[] {
  const elements = ALL_PROTOCOLS.map((val) => ({ elem: { val, timeout: seconds } }));
  return seconds === 0 ? [flush(GUARD)] : [flush(GUARD), redeclare(GUARD, elements)];
}

export function flush({ name }: NftSet): Command {
  return { flush: { set: { ...IN_TABLE, name } } };
}

function addElements(set: NftSet, elements: readonly Element[]): Command {
  const elem = elements.map(({ key, value }) =>
    value ? [fieldsJson(key, set.key), fieldsJson(value, set.value)] : fieldsJson(key, set.key),
  );
  if (set.value === undefined && set.flags === undefined) return redeclare(set, elem);
  return { add: { element: { ...IN_TABLE, name: set.name, elem } } };
}

/** `add element` first reads every chain of every table, 100 ms beside a large kube-proxy. `add set` does not. */
function redeclare({ name, key, flags }: NftSet, elem: readonly Json[]): Command {
  return { add: { set: { ...IN_TABLE, name, type: key.length === 1 ? key[0] : key, flags, elem } } };
}

/** Works whether or not the table exists. */
export const DELETE_TABLE = `add table ${TABLE_NAME}\ndelete table ${TABLE_NAME}\n`;

/** Declares the whole table. */
export function tableText(chains: readonly Chain[], elementsOf: (set: NftSet) => readonly string[]): string {
  const table = inTable([...SETS.map((set) => setText(set, elementsOf(set))), ...chains.map(chainText)]);
  // Last, since its time runs from when the kernel reads it.
  return table + inTable([setText(SETTLING, [`${PROTOCOL_NUMBERS.tcp}`])]);
}

/** nft 1.0.6 has no JSON for a rule that updates a map. A chain that nothing jumps to yet changes nothing. */
export function chainsText(chains: readonly Chain[]): string {
  return inTable(chains.map(chainText));
}

export function chainElement({ name, hook, rules }: Chain): Element {
  return element(EXTRA_CHAINS, hook ? [name, hook] : [name], rules);
}

export function extraChain({ key, value = [] }: Element): Chain {
  const [name = '', hook] = key.map(String);
  return { name, hook, rules: value.map(String) };
}

function inTable(blocks: readonly string[]): string {
  return `table ${TABLE_NAME} {\n${blocks.join('')}}\n`;
}

function setText({ name, key, value, flags, options = [] }: NftSet, elements: readonly string[]): string {
  return block(`${value ? 'map' : 'set'} ${name}`, [
    `type ${key.join(' . ')}${value ? ` : ${value.join(' . ')}` : ''}`,
    ...(flags ? [`flags ${flags.join(',')}`] : []),
    ...options,
    ...(elements.length > 0 ? [`elements = { ${elements.join(',\n')} }`] : []),
  ]);
}

function chainText({ name, hook, rules }: Chain): string {
  return block(`chain ${name}`, hook ? [`type ${hook}; policy accept;`, ...rules] : rules);
}

function block(head: string, lines: readonly string[]): string {
  return `\t${head} {\n${lines.map((line) => `\t\t${line}\n`).join('')}\t}\n`;
}
