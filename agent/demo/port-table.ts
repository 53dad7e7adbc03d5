import { setTimeout as sleep } from 'node:timers/promises';
import { FAMILIES, GATEWAY } from './network/addresses.ts';
import { ask, type Target } from './network/echo.ts';
import type { DemoNode, DemoPod } from './stage.ts';

/** A port, the pod behind it, and the nodes on which that pod should answer. */
export interface Column {
  readonly port: number;
  readonly protocol?: Target['protocol'];
  readonly server: DemoPod;
  readonly openOn: readonly DemoNode[];
}

interface Cell {
  readonly seen: string;
  readonly expected: string;
}

const SETTLE_MS = 10_000;

/** Connects to every port on every node, prints what happened, and throws if that is not what was expected. */
export async function showPorts(nodes: readonly DemoNode[], columns: readonly Column[]): Promise<void> {
  const rows = await Promise.all(
    nodes.map(async (node) => ({ node, cells: await Promise.all(columns.map((column) => settledCell(node, column))) })),
  );
  print([
    ['NODE', 'POOL', ...columns.map(({ port, protocol = 'tcp', server }) => `${port}/${protocol} ${server.name}`)],
    ...rows.map(({ node, cells }) => [
      node.name,
      node.pool ?? '(none)',
      ...cells.map((cell) => (agrees(cell) ? cell.seen : `${cell.seen} (expected ${cell.expected})`)),
    ]),
  ]);
  if (!rows.every(({ cells }) => cells.every(agrees))) throw new Error('a packet disagreed with the annotations');
}

const agrees = ({ seen, expected }: Cell) => seen === expected;

/** A change takes a moment to reach the kernel, so a cell is probed until it agrees or time is up. */
async function settledCell(node: DemoNode, column: Column): Promise<Cell> {
  const expected = column.openOn.includes(node) ? 'open' : 'closed';
  const deadline = performance.now() + SETTLE_MS;
  for (;;) {
    const cell = { seen: await observe(node, column), expected };
    if (agrees(cell) || performance.now() > deadline) return cell;
    await sleep(25);
  }
}

/** `open` or `closed` only if IPv4 and IPv6 both say so. */
async function observe({ addresses }: DemoNode, { port, protocol = 'tcp', server }: Column): Promise<string> {
  const replies = await Promise.all(
    FAMILIES.map((family) => ask({ address: addresses[family], port, protocol, source: GATEWAY[family] })),
  );
  if (replies.every((reply) => reply === server.name)) return 'open';
  if (replies.every((reply) => reply === 'refused')) return 'closed';
  return FAMILIES.map((family, index) => `${family}: ${replies[index]}`).join(', ');
}

function print(rows: readonly (readonly string[])[]): void {
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  for (const row of rows) {
    console.log(`     ${row.map((text, column) => text.padEnd(widthOf(column))).join('   ')}`.trimEnd());
  }
}
