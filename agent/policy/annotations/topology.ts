import type { Parsed } from '../../model/diagnostics.ts';
import { quote } from '../../util/text.ts';

/** Where a Service's backends may be. */
export type Scope = 'cluster' | 'pool' | 'node';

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
