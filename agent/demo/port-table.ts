import { setTimeout as sleep } from 'node:timers/promises';
import { type DualStack, FAMILIES, GATEWAY } from './network/addresses.ts';
import { ask, type Target } from './network/echo.ts';
import type { DemoNode, DemoPod } from './stage.ts';

/** A port, the pod behind it, and the nodes on which that pod should answer. */
export interface Column {
  readonly port: number;
  readonly protocol?: Target['protocol'];
  /** The client's addresses, if they matter. */
  readonly from?: DualStack;
  /** Where it depends on the node, the table shows its name instead of `open`. */
  readonly server: DemoPod | ((node: DemoNode) => DemoPod);
  readonly openOn: readonly DemoNode[];
}

interface Cell {
  readonly seen: string;
  readonly expected: string;
}

// A failing health check takes up to 10 s to count.
const SETTLE_MS = 30_000;

/** Connects to every port on every node, prints what happened, and throws if that is not what was expected. */
export async function showPorts(nodes: readonly DemoNode[], columns: readonly Column[]): Promise<void> {
  const rows = await Promise.all(
    nodes.map(async (node) => ({ node, cells: await Promise.all(columns.map((column) => settledCell(node, column))) })),
  );
  print([
    ['NODE', 'POOL', ...columns.map(heading)],
    ...rows.map(({ node, cells }) => [
      node.name,
      node.pool ?? '(none)',
      ...cells.map((cell) => (agrees(cell) ? cell.seen : `${cell.seen} (expected ${cell.expected})`)),
    ]),
  ]);
  if (!rows.every(({ cells }) => cells.every(agrees))) throw new Error('a packet disagreed with the tour');
}

function heading({ port, protocol = 'tcp', from, server }: Column): string {
  const subject = typeof server === 'function' ? 'answered by' : server.name;
  return `${port}/${protocol} ${from ? `from ${from.IPv4}` : subject}`;
}

const agrees = ({ seen, expected }: Cell) => seen === expected;

/** A change takes a moment to reach the kernel, so a cell is probed until it agrees or time is up. */
async function settledCell(node: DemoNode, column: Column): Promise<Cell> {
  const { server, openOn } = column;
  const whenOpen = typeof server === 'function' ? server(node).name : 'open';
  const expected = openOn.includes(node) ? whenOpen : 'closed';
  const deadline = performance.now() + SETTLE_MS;
  for (;;) {
    const cell = { seen: await observe(node, column), expected };
    if (agrees(cell) || performance.now() > deadline) return cell;
    await sleep(25);
  }
}

/** One word only if IPv4 and IPv6 agree. */
async function observe({ addresses }: DemoNode, column: Column): Promise<string> {
  const { port, protocol = 'tcp', from = GATEWAY, server } = column;
  const [ipv4, ipv6] = await Promise.all(
    FAMILIES.map((family) => ask({ address: addresses[family], port, protocol, source: from[family] })),
  );
  if (ipv4 === undefined || ipv4 !== ipv6) return `IPv4: ${ipv4}, IPv6: ${ipv6}`;
  if (ipv4 === 'refused') return 'closed';
  return typeof server !== 'function' && ipv4 === server.name ? 'open' : ipv4;
}

function print(rows: readonly (readonly string[])[]): void {
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  for (const row of rows) {
    console.log(`     ${row.map((text, column) => text.padEnd(widthOf(column))).join('   ')}`.trimEnd());
  }
}
