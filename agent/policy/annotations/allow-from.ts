import { parseNetwork } from '../../model/addresses.ts';
import type { Parsed } from './flaws.ts';
import { parseStrictList } from './lists.ts';

/** Reads `10.20.0.0/16, 2001:db8::7`. */
export function parseAllowFrom(text: string): Parsed<readonly string[] | 'malformed'> {
  return parseStrictList(text, parseNetwork, {
    item: 'an address or a CIDR',
    consequence: 'the Service is closed',
    fix: 'write them with commas between and without leading zeros, such as "10.20.0.0/16, 2001:db8::7"',
  });
}
