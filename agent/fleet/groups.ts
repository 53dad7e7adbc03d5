// Pools with the same answers are shown, and reported, as one.

import { groupBy } from '../util/collections.ts';
import type { Row } from './answers.ts';
import { answersIn, type Plan, type Pool, type Tally } from './plan.ts';

export interface PoolGroup {
  readonly pools: readonly Pool[];
  /** Of all their nodes together. */
  readonly tally: Tally;
}

/** Some nodes of the pool answer otherwise, or have no such claim. */
export function isMixed(pool: Pool, row: Row): boolean {
  const tally = pool.answers.get(row);
  return answersIn(tally).some((answer) => (tally?.[answer] ?? 0) < pool.nodes.length);
}

export function answerKey(pool: Pool, row: Row): string {
  return `${answersIn(pool.answers.get(row))}${isMixed(pool, row) ? '?' : ''}`;
}

/** The pools that have this claim, by their answer to it. */
export function groupsFor(row: Row, pools: readonly Pool[]): PoolGroup[] {
  const claiming = pools.filter(({ answers }) => answers.has(row));
  return [...groupBy(claiming, (pool) => answerKey(pool, row)).values()].map((pools) => ({
    pools,
    tally: total(row, pools),
  }));
}

/** The pools that agree on every claim. */
export function alikePools({ rows, pools }: Plan): Pool[][] {
  return [...groupBy(pools, (pool) => rows.map((row) => answerKey(pool, row)).join(' ')).values()];
}

export function total(row: Row, pools: readonly Pool[]): Tally {
  const sum: Tally = {};
  for (const { answers } of pools) {
    const tally = answers.get(row);
    for (const answer of answersIn(tally)) sum[answer] = (sum[answer] ?? 0) + (tally?.[answer] ?? 0);
  }
  return sum;
}
