// Reads what `nft -nn list` prints. Text is a third the size of nft's JSON, which also omits some of our rules.
import { TABLE_NAME } from '../render/schema.ts';

const OUR_TABLE = new RegExp(`^table ${TABLE_NAME} \\{$.*?^\\}$`, 'ms');

export interface Listing {
  /** Each chain's lines: its hook, if any, then its rules. */
  readonly chains: ReadonlyMap<string, readonly string[]>;
  readonly elements: ReadonlyMap<string, readonly string[]>;
  readonly dormant: boolean;
}

export function parseListing(output: string): Listing {
  const text = OUR_TABLE.exec(output)?.[0] ?? '';
  const chains = new Map<string, string[]>();
  const elements = new Map<string, string[]>();
  for (const [, kind, name = '', body = ''] of text.matchAll(/^\t(chain|set|map) (\S+) \{\n(.*?)^\t\}$/gms)) {
    if (kind === 'chain') chains.set(name, trimmed(body.split('\n')));
    else elements.set(name, trimmed(/elements = \{(.*)\}/s.exec(body)?.[1]?.split(',') ?? []));
  }
  return { chains, elements, dormant: /^\tflags dormant/m.test(text) };
}

function trimmed(parts: readonly string[]): string[] {
  return parts.map((part) => part.trim()).filter(Boolean);
}
