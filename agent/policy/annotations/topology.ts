import type { Scope } from '../../model/decisions.ts';
import { quote } from '../../util/text.ts';
import type { Parsed } from './flaws.ts';

const SCOPES: ReadonlyMap<string, Scope> = new Map([
  ['openyurt.io/nodepool', 'pool'],
  // OpenYurt treats a zone as a pool.
  ['kubernetes.io/zone', 'pool'],
  ['kubernetes.io/hostname', 'node'],
]);

export function parseTopology(text: string): Parsed<Scope> {
  const scope = SCOPES.get(text.trim());
  if (scope !== undefined) return { value: scope, flaws: [] };
  const cause = `${quote(text)} is unknown, so it filters nothing`;
  const fix = `use one of: ${[...SCOPES.keys()].join(', ')}`;
  return { value: 'cluster', flaws: [{ severity: 'warning', cause, fix }] };
}
