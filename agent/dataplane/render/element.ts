// Sets and their elements as typed values, and the two ways to print them for nft.
import ipaddr from 'ipaddr.js';
import { type AddressSpan, canonicalAddress, familyOf } from '../../model/addresses.ts';
import { formatSpan, type Span } from '../../model/ports.ts';

export type FieldType =
  'inet_proto' | 'inet_service' | 'ipv4_addr' | 'ipv6_addr' | 'ifname' | 'iface_index' | 'mark' | 'classid' | 'verdict';

/** One of nft's sets, or one of its maps if it has a `value`. */
export interface NftSet {
  readonly name: string;
  readonly key: readonly FieldType[];
  readonly value?: readonly FieldType[];
  readonly flags?: readonly ('interval' | 'timeout' | 'dynamic')[];
  /** More lines of its declaration. */
  readonly options?: readonly string[];
}

export type NftVerdict = { readonly verdict: 'goto' | 'jump' | 'drop'; readonly chain?: string };
type AddressRange = { readonly from: string; readonly to: string };
/** A string is an address, a CIDR or a link's name. */
export type Field = number | string | Span | AddressRange | NftVerdict;

export interface Element {
  readonly set: NftSet;
  readonly key: readonly Field[];
  readonly value: readonly Field[] | undefined;
}

export type Json = string | number | null | readonly Json[] | { readonly [key: string]: Json | undefined };

export function element(set: NftSet, key: readonly Field[], value?: readonly Field[]): Element {
  return { set, key, value };
}

export function goto(chain: string): NftVerdict {
  return { verdict: 'goto', chain };
}

export function jump(chain: string): NftVerdict {
  return { verdict: 'jump', chain };
}

/** An address or a CIDR where it is one, since nft lists it so. */
export function addressesField({ family, first, last }: AddressSpan): Field {
  const width = family === 4 ? 32 : 128;
  const text = (value: bigint): string => {
    const bytes = [...Buffer.from(value.toString(16).padStart(width / 4, '0'), 'hex')];
    const address = canonicalAddress(ipaddr.fromByteArray(bytes).toString()) ?? '';
    return familyOf(address) === family ? address : `::ffff:${address}`;
  };
  const hostMask = last - first;
  if (hostMask === 0n) return text(first);
  const isCidr = (hostMask & (hostMask + 1n)) === 0n && (first & hostMask) === 0n;
  return isCidr ? `${text(first)}/${width - hostMask.toString(2).length}` : { from: text(first), to: text(last) };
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
  if (typeof field === 'string') return type === 'ifname' ? `"${field}"` : field;
  if (typeof field === 'object') {
    if ('verdict' in field) return field.verdict + (field.chain ? ` ${field.chain}` : '');
    return 'from' in field ? `${field.from}-${field.to}` : formatSpan(field);
  }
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
  return { range: 'from' in field ? [field.from, field.to] : [field.first, field.last] };
}
