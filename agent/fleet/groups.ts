// Pools whose ports have the same states are shown as one.
import { groupBy } from '../util/collections.ts';
import type { Plan, Pool, Tally } from './plan.ts';
import { type Row, type RowState, STATES } from './rows.ts';

export function statesIn(tally: Tally | undefined): RowState[] {
  return STATES.filter((state) => tally?.[state]);
}

/** Some nodes of the pool have another state, or no such claim. */
export function isMixed(pool: Pool, row: Row): boolean {
  return Object.values(pool.tallies.get(row) ?? {}).some((nodes) => nodes < pool.nodes.length);
}

function stateKey(pool: Pool, row: Row): string {
  return `${statesIn(pool.tallies.get(row))}${isMixed(pool, row) ? '?' : ''}`;
}

/** The pools that have this claim, by its state. */
export function groupsFor(row: Row, pools: readonly Pool[]): Pool[][] {
  const claiming = pools.filter(({ tallies }) => tallies.has(row));
  return [...groupBy(claiming, (pool) => stateKey(pool, row)).values()];
}

/** The pools that agree on every claim. */
export function alikePools({ rows, pools }: Plan): Pool[][] {
  return [...groupBy(pools, (pool) => rows.map((row) => stateKey(pool, row)).join(' ')).values()];
}

export function total(row: Row, pools: readonly Pool[]): Tally {
  const sum: Tally = {};
  for (const { tallies } of pools) {
    const tally = tallies.get(row);
    for (const state of statesIn(tally)) sum[state] = (sum[state] ?? 0) + (tally?.[state] ?? 0);
  }
  return sum;
}
