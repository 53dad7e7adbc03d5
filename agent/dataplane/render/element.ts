// Sets and their elements as typed values, and the two ways to print them for nft.
import { formatSpan, type Span } from '../../model/ports.ts';

export type FieldType = 'inet_proto' | 'inet_service' | 'ipv4_addr' | 'ipv6_addr' | 'mark' | 'classid' | 'verdict';

/** One of nft's sets, or one of its maps if it has a `value`. */
export interface NftSet {
  readonly name: string;
  readonly key: readonly FieldType[];
  readonly value?: readonly FieldType[];
  readonly flags?: readonly ('interval' | 'timeout' | 'dynamic')[];
  /** More lines of its declaration. */
  readonly options?: readonly string[];
}

export type Verdict = { readonly verdict: 'goto' | 'jump' | 'drop'; readonly chain?: string };
/** A string is an address or a CIDR. */
export type Field = number | string | Span | Verdict;

export interface Element {
  readonly set: NftSet;
  readonly key: readonly Field[];
  readonly value: readonly Field[] | undefined;
}

export type Json = string | number | null | readonly Json[] | { readonly [key: string]: Json | undefined };

export function element(set: NftSet, key: readonly Field[], value?: readonly Field[]): Element {
  return { set, key, value };
}

export function goto(chain: string): Verdict {
  return { verdict: 'goto', chain };
}

/** As `nft -nn list` prints it. */
export function elementText({ set, key, value }: Element): string {
  return fieldsText(key, set.key) + (value ? ` : ${fieldsText(value, set.value)}` : '');
}

export function fieldsText(fields: readonly Field[], types: readonly FieldType[] = []): string {
  return fields.map((field, index) => fieldText(field, types[index])).join(' . ');
}

export function fieldsJson(fields: readonly Field[], types: readonly FieldType[] = []): Json {
  const values = fields.map((field, index) => fieldJson(field, types[index]));
  return values.length > 1 ? { concat: values } : (values[0] ?? null);
}

export function markText(mark: number): string {
  return `0x${(mark >>> 0).toString(16).padStart(8, '0')}`;
}

function fieldText(field: Field, type: FieldType | undefined): string {
  if (typeof field === 'string') return field;
  if (typeof field === 'object')
    return 'verdict' in field ? field.verdict + (field.chain ? ` ${field.chain}` : '') : formatSpan(field);
  if (type === 'classid') return `${(field >>> 16).toString(16)}:${(field & 0xffff).toString(16)}`;
  return type === 'mark' ? markText(field) : `${field}`;
}

function fieldJson(field: Field, type: FieldType | undefined): Json {
  if (typeof field === 'number') return type === 'classid' ? fieldText(field, type) : field;
  if (typeof field === 'string') {
    const [addr, length] = field.split('/');
    return length === undefined ? field : { prefix: { addr, len: Number(length) } };
  }
  if ('verdict' in field) return { [field.verdict]: field.chain ? { target: field.chain } : null };
  return field.first === field.last ? field.first : { range: [field.first, field.last] };
}
