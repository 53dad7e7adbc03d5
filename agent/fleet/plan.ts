// Plans every node, and sums up the results by pool.
import type { Outcome } from '../model/decisions.ts';
import type { Diagnostic } from '../model/diagnostics.ts';
import type { Desired } from '../model/enforced.ts';
import { keyOf, type Node, type Service } from '../model/objects.ts';
import { diagnoseRefusal } from '../model/refusals.ts';
import type { PolicySettings } from '../model/settings.ts';
import { claimsOf } from '../policy/claims.ts';
import { groupBy } from '../util/collections.ts';
import { compareText, some } from '../util/text.ts';
import { checkPods, checkPoolNames, checkSelectors, checkServices } from './checks.ts';
import { type DiagnosticView, mergeDiagnostics, note } from './diagnostics.ts';
import { Forecast } from './forecast.ts';
import { gatewayServices } from './gateways.ts';
import type { Inventory } from './inventory.ts';
import { imaginedNodes, knownPools, nodeNamed, OTHER_POOLS, type Relabel, relabel } from './nodes.ts';
import { withProvisionalPorts } from './provisional.ts';
import { compareRows, type Row, type RowState, Rows } from './rows.ts';

/** How many of a pool's nodes have each state. A pod's port has one only on that pod's node. */
export type Tally = Partial<Record<RowState, number>>;

export interface Pool {
  /** Null for the nodes in no pool. */
  readonly name: string | null;
  /** Empty for a pool that is planned as one imagined node. */
  readonly nodes: readonly string[];
  readonly tallies: ReadonlyMap<Row, Tally>;
}

export interface Move {
  readonly node: string;
  readonly from: string | null;
  readonly to: string | null;
  readonly changes: readonly (Row & { readonly before: RowState | null; readonly after: RowState | null })[];
}

export interface Plan {
  readonly rows: readonly Row[];
  readonly pools: readonly Pool[];
  readonly moves: readonly Move[];
  readonly diagnostics: readonly DiagnosticView[];
}

interface Context {
  readonly inventory: Inventory;
  readonly forecast: Forecast;
  readonly rows: Rows;
  readonly diagnostics: Diagnostic[];
}

/** The plan is of the cluster after the moves. */
export function makePlan(inventory: Inventory, settings: PolicySettings, relabels: readonly Relabel[]): Plan {
  const { poolLabel, protectedPorts } = settings;
  const moved = new Map(relabels.map((move) => [move.node, relabel(inventory, move, poolLabel)]));
  const nodes = [...inventory.nodes.values()].map((node) => moved.get(node.name) ?? node);
  const { services: toCome, diagnostics } = gatewayServices(inventory);
  const { services, provisional } = withProvisionalPorts([...inventory.serviceRecords(), ...toCome], protectedPorts);
  const forecast = new Forecast(inventory, settings, { nodes, services });
  const context = { inventory, forecast, rows: new Rows(inventory, provisional), diagnostics };

  const pools = [...groupBy([...nodes, ...imaginedNodes(inventory, nodes, poolLabel)], (node) => forecast.poolOf(node))]
    .sort(([a], [b]) => comparePools(a, b))
    .map(([pool, members]) => planPool(pool ?? null, members, context));
  const moves = [...moved.values()].map((node) => planMove(nodeNamed(inventory, node.name), node, context));

  const claims = claimsOf({ services, pods: [] }).services;
  const known = knownPools(inventory, poolLabel);
  const all = [
    ...diagnostics,
    ...inventory.unread,
    ...checkServices(inventory),
    ...checkPods(inventory),
    ...checkSelectors(claims, inventory),
    ...(inventory.nodes.size + known.size > 0 ? checkPoolNames(claims, known, relabels) : []),
  ];
  return {
    rows: [...new Set(pools.flatMap(({ tallies }) => [...tallies.keys()]))].sort(compareRows),
    pools,
    moves,
    diagnostics: mergeDiagnostics(all.map((one) => ({ ...one, object: one.object && inventory.refOf(one.object) }))),
  };
}

function planPool(name: string | null, nodes: readonly Node[], context: Context): Pool {
  const { inventory, forecast, rows, diagnostics } = context;
  const tallies = new Map<Row, Tally>();
  const backed = new Map<Service, boolean>();
  for (const alike of groupBy(nodes, (node) => forecast.traitsOf(node)).values()) {
    const desired = forecast.desiredOn(alike[0]);
    for (const [row, state] of rows.statesIn(desired.outcome)) {
      const tally = tallies.get(row);
      tallies.set(row, { ...tally, [state]: (tally?.[state] ?? 0) + alike.length });
    }
    for (const diagnostic of diagnose(desired.outcome, inventory)) diagnostics.push(diagnostic);
    if (alike[0].name !== '' && forecast.knowsBackends) lookForBackends(alike, desired, forecast, backed);
  }
  for (const [service, found] of backed) {
    const cause = 'its forwarded ports serve no client there';
    if (!found) diagnostics.push({ ...note('no_backends', service, cause), subject: 'no ready backend', pool: name });
  }
  return { name, nodes: nodes.flatMap(({ name }) => name || []).sort(), tallies };
}

function* diagnose({ pool, refusals, problems }: Outcome, inventory: Inventory): Generator<Diagnostic> {
  const unpooled = new Set<string>();
  for (const refusal of refusals) {
    const { claim, cause, holder } = refusal;
    if (cause === 'no_pool') unpooled.add(inventory.labelOf(claim.owner));
    // Two Services with one NodePort are wrong in every pool, and `checkServices` says so.
    else if (claim.kind !== 'nodePort' || holder?.kind !== 'nodePort')
      yield diagnoseRefusal(refusal, pool, (owner) => inventory.labelOf(owner));
  }
  // Nearly every cluster has control-plane nodes in no pool, so this is by design and said once.
  const cause = `Services with a listen rule get no requested ports or ranges: ${some([...unpooled])}`;
  if (unpooled.size > 0) yield { ...note('no_pool', undefined, cause), pool: null };
  yield* problems;
}

/** Notes, for each Service that these nodes forward, whether some node of the pool has a backend for it. */
function lookForBackends(
  alike: readonly Node[],
  first: Desired,
  forecast: Forecast,
  backed: Map<Service, boolean>,
): void {
  const forwarded = first.outcome.decisions.flatMap(({ state, owner }) =>
    state === 'forwarded' && owner.kind === 'Service' ? owner : [],
  );
  for (const node of alike) {
    const pending = [...new Set(forwarded)].filter((service) => !backed.get(service));
    const { backends } = node === first.records.node ? first : forecast.desiredOn(node, pending);
    for (const service of pending) {
      const targets = [...(backends.get(keyOf(service))?.targets.values() ?? [])];
      backed.set(
        service,
        targets.some(({ outside }) => outside.length > 0),
      );
    }
  }
}

function planMove(old: Node, moved: Node, { forecast, rows }: Context): Move {
  const statesOn = (node: Node): Map<Row, RowState> => rows.statesIn(forecast.desiredOn(node).outcome);
  const [before, after] = [statesOn(old), statesOn(moved)];
  const changes = [...new Set([...before.keys(), ...after.keys()])]
    .filter((row) => before.get(row) !== after.get(row))
    .sort(compareRows)
    .map((row) => ({ ...row, before: before.get(row) ?? null, after: after.get(row) ?? null }));
  return { node: old.name, from: forecast.poolOf(old) ?? null, to: forecast.poolOf(moved) ?? null, changes };
}

function comparePools(a: string | undefined, b: string | undefined): number {
  const isLast = (pool: string | undefined): number => Number(pool === undefined || pool === OTHER_POOLS);
  return isLast(a) - isLast(b) || compareText(a ?? '', b ?? '');
}
