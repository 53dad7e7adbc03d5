import { setTimeout as sleep } from 'node:timers/promises';
import { Fatal } from '../util/errors.ts';
import { FAMILIES } from './network/addresses.ts';
import type { Host } from './network/host.ts';
import type { Protocol } from './network/prober-protocol.ts';

/** A port, the pod behind it, and the nodes on which that pod should answer. */
export interface Column {
  readonly port: number;
  readonly protocol?: Protocol;
  readonly server: Host;
  readonly openOn: readonly Host[];
}

interface Cell {
  readonly seen: string;
  readonly expected: string;
}

const SETTLE_MS = 10_000;

/** Connects to every port on every node, prints what happened, and throws if that is not what was expected. */
export async function showPorts(
  client: Host,
  pools: ReadonlyMap<Host, string>,
  columns: readonly Column[],
): Promise<void> {
  const rows = await Promise.all(
    [...pools].map(async ([node, pool]) => ({
      names: [node.name, pool],
      cells: await Promise.all(columns.map((column) => settledCell(client, node, column))),
    })),
  );
  print([
    ['NODE', 'POOL', ...columns.map(({ port, protocol = 'tcp', server }) => `${port}/${protocol} ${server.name}`)],
    ...rows.map(({ names, cells }) => [
      ...names,
      ...cells.map((cell) => (agrees(cell) ? cell.seen : `${cell.seen} (expected ${cell.expected})`)),
    ]),
  ]);
  if (!rows.every(({ cells }) => cells.every(agrees))) throw new Fatal('a packet disagreed with the annotations');
}

const agrees = ({ seen, expected }: Cell) => seen === expected;

/** A change takes a moment to reach the kernel, so a cell is probed until it agrees or time is up. */
async function settledCell(client: Host, node: Host, column: Column): Promise<Cell> {
  const expected = column.openOn.includes(node) ? 'open' : 'closed';
  const deadline = performance.now() + SETTLE_MS;
  for (;;) {
    const cell = { seen: await observe(client, node, column), expected };
    if (agrees(cell) || performance.now() > deadline) return cell;
    await sleep(25);
  }
}

/** `open` or `closed` only if IPv4 and IPv6 both say so. */
async function observe(client: Host, node: Host, { port, protocol, server }: Column): Promise<string> {
  const answers = await Promise.all(FAMILIES.map((family) => client.ask(node.addresses[family], port, { protocol })));
  if (answers.every((answer) => answer === server.name)) return 'open';
  if (answers.every((answer) => answer === 'refused')) return 'closed';
  return FAMILIES.map((family, index) => `${family}: ${answers[index]}`).join(', ');
}

function print(rows: readonly (readonly string[])[]): void {
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  for (const row of rows) {
    console.log(`     ${row.map((text, column) => text.padEnd(widthOf(column))).join('   ')}`.trimEnd());
  }
}
