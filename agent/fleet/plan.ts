// Asks the policy about every node, and folds the answers by pool.
import type { Outcome } from '../model/decisions.ts';
import { describeDiagnostic, describePool } from '../model/diagnostics.ts';
import { ANNOTATIONS, type Node, poolOf, type Service } from '../model/objects.ts';
import { diagnoseRefusal } from '../model/refusals.ts';
import type { PolicySettings } from '../model/settings.ts';
import { type Group, groupBy } from '../util/collections.ts';
import { didYouMean } from '../util/spelling.ts';
import { compareText, quote, some } from '../util/text.ts';
import { ANSWERS, type Answer, type Row, Rows } from './answers.ts';
import { checkPods, checkPoolNames, checkServices } from './checks.ts';
import { type Finding, Findings } from './findings.ts';
import { Forecast } from './forecast.ts';
import type { Inventory } from './inventory.ts';
import { imaginedNodes, knownPools, nodeNamed, OTHER_POOLS, type Relabel, relabel } from './sites.ts';

/** How many of a pool's nodes give each answer. A pod's port has one only on that pod's node. */
export type Tally = Partial<Record<Answer, number>>;

export interface Pool {
  /** Null for the nodes in no pool. */
  readonly name: string | null;
  /** Empty for a pool that is planned as one imagined node. */
  readonly nodes: readonly string[];
  readonly answers: ReadonlyMap<Row, Tally>;
}

export interface Move {
  readonly node: string;
  readonly from: string | null;
  readonly to: string | null;
  readonly changes: readonly (Row & { readonly before: Answer | null; readonly after: Answer | null })[];
}

export interface Plan {
  readonly rows: readonly Row[];
  readonly pools: readonly Pool[];
  readonly moves: readonly Move[];
  readonly findings: readonly Finding[];
}

/** The plan is of the cluster after the moves. */
export function makePlan(inventory: Inventory, settings: PolicySettings, relabels: readonly Relabel[]): Plan {
  const { poolLabel } = settings;
  const findings = new Findings();
  const moved = new Map(relabels.map((move) => [move.node, relabel(inventory, move, poolLabel)]));
  const real = [...inventory.nodes.values()].map((node) => moved.get(node.name) ?? node);
  const forecast = new Forecast(inventory, real, settings, findings);
  const rows = new Rows(forecast);

  const sites = groupBy([...real, ...imaginedNodes(inventory, real, poolLabel)], (node) => poolOf(node, poolLabel));
  const pools = [...sites]
    .sort(([a], [b]) => comparePools(a, b))
    .map(([pool, nodes]) => planPool(pool, nodes, forecast, rows, findings));
  const moves = [...moved.values()].map((node) => planMove(nodeNamed(inventory, node.name), node, forecast, rows));

  checkInput(inventory, forecast, relabels, findings);
  const claimed = new Set<Row>();
  for (const { answers } of pools) for (const row of answers.keys()) claimed.add(row);
  return { rows: [...claimed].sort(compareRows), pools, moves, findings: findings.list() };
}

function planPool(
  pool: string | undefined,
  nodes: readonly Node[],
  forecast: Forecast,
  rows: Rows,
  findings: Findings,
): Pool {
  const answers = new Map<Row, Tally>();
  const backed = new Map<Service, boolean>();
  for (const alike of groupBy(nodes, (node) => forecast.traitsOf(node)).values()) {
    const [node] = alike;
    const outcome = forecast.outcomeOn(node);
    for (const [row, answer] of rows.answersOn(node, outcome)) {
      const tally = answers.get(row) ?? {};
      tally[answer] = (tally[answer] ?? 0) + alike.length;
      answers.set(row, tally);
    }
    reportOutcome(outcome, forecast, findings);
    if (node.name !== '') lookForBackends(alike, outcome, forecast, backed);
  }
  for (const [service, found] of backed) {
    const message = `there is no ready backend ${describePool(pool)}, so its forwarded ports serve no client there`;
    if (!found) findings.addIn(pool, 'note', 'no_backends', forecast.labelOf(service), message);
  }
  return { name: pool ?? null, nodes: nodes.flatMap(({ name }) => name || []).sort(), answers };
}

function reportOutcome({ pool, refusals, problems }: Outcome, forecast: Forecast, findings: Findings): void {
  const unpooled = new Set(
    refusals.filter(({ cause }) => cause === 'no_pool').map(({ claim }) => forecast.labelOf(claim.owner)),
  );
  // Nearly every cluster has control-plane nodes in no pool, so this is by design and said once.
  if (unpooled.size > 0) {
    const message = `nodes in no pool refuse the requested ports and ranges of Services with a listen rule: ${some([...unpooled])}`;
    findings.addIn(pool, 'note', 'no_pool', null, message);
  }
  for (const refusal of refusals.filter(({ cause }) => cause !== 'no_pool')) {
    const { claim, cause, holder } = refusal;
    // Two Services with one NodePort are wrong in every pool, and `checkServices` says so.
    if (claim.kind === 'nodePort' && holder?.kind === 'nodePort') continue;
    const message = describeDiagnostic(diagnoseRefusal(refusal, pool, (owner) => forecast.labelOf(owner)));
    findings.addIn(pool, 'error', cause, forecast.labelOf(claim.owner), message);
  }
  for (const problem of problems) {
    const [object, message] = [forecast.labelOf(problem.object), describeDiagnostic(problem)];
    if (problem.pool !== undefined) findings.addIn(pool, problem.severity, 'annotation', object, message);
    else findings.add(problem.severity, 'annotation', object, message);
  }
}

/** Notes, for each Service that these nodes forward, whether some node of the pool has a backend for it. */
function lookForBackends(
  alike: Group<Node>,
  { decisions }: Outcome,
  forecast: Forecast,
  backed: Map<Service, boolean>,
): void {
  if (!forecast.knowsBackends) return;
  const pending = forecast.unallocatedOn(alike[0]).map(({ owner, decision }) => ({ ...decision, owner }));
  for (const decision of [...decisions, ...pending]) {
    if (decision.state !== 'forwarded' || decision.target.kind !== 'service') continue;
    if (decision.owner.kind !== 'Service' || backed.get(decision.owner)) continue;
    const { owner, target } = decision;
    backed.set(
      owner,
      alike.some((node) => forecast.backendsOn(node, target).length > 0),
    );
  }
}

function planMove(old: Node, moved: Node, forecast: Forecast, rows: Rows): Move {
  const answersOn = (node: Node): Map<Row, Answer> => rows.answersOn(node, forecast.outcomeOn(node));
  const [before, after] = [answersOn(old), answersOn(moved)];
  const changes = [...new Set([...before.keys(), ...after.keys()])]
    .filter((row) => before.get(row) !== after.get(row))
    .sort(compareRows)
    .map((row) => ({ ...row, before: before.get(row) ?? null, after: after.get(row) ?? null }));
  const { poolLabel } = forecast.settings;
  return { node: old.name, from: poolOf(old, poolLabel) ?? null, to: poolOf(moved, poolLabel) ?? null, changes };
}

function checkInput(inventory: Inventory, forecast: Forecast, relabels: readonly Relabel[], findings: Findings): void {
  checkServices(inventory, findings);
  checkPods(inventory, findings);
  for (const gap of inventory.gaps) findings.add('warning', 'unread', null, gap);

  const known = knownPools(inventory, forecast.settings.poolLabel);
  for (const { node, pool } of relabels) {
    if (pool === undefined || known.has(pool)) continue;
    if (!forecast.services.some(({ listen }) => listen?.has(pool))) {
      const advice = didYouMean(pool, known, 'no listen rule names it either');
      findings.add('warning', 'unknown_pool', `Node ${node}`, `there is no pool ${quote(pool)} yet; ${advice}`);
    }
    known.add(pool);
  }
  if (inventory.nodes.size + known.size > 0) checkPoolNames(forecast, known, findings);
  if (inventory.nodes.size > 0) return;
  for (const { service, selector } of forecast.services) {
    if (selector === 'malformed' || selector.length === 0) continue;
    const message = `${ANNOTATIONS.nodeSelector} is judged by pool labels alone, since the input has no Nodes; add the output of "kubectl get nodes -o yaml"`;
    findings.add('note', 'no_nodes', forecast.labelOf(service), message);
  }
}

export function answersIn(tally: Tally | undefined): Answer[] {
  return ANSWERS.filter((answer) => tally?.[answer]);
}

function comparePools(a: string | undefined, b: string | undefined): number {
  const isLast = (pool: string | undefined): number => Number(pool === undefined || pool === OTHER_POOLS);
  return isLast(a) - isLast(b) || compareText(a ?? '', b ?? '');
}

function compareRows(a: Row, b: Row): number {
  return (
    Number(a.first === null) - Number(b.first === null) ||
    (a.first ?? 0) - (b.first ?? 0) ||
    compareText(a.owner, b.owner) ||
    (a.for ?? 0) - (b.for ?? 0) ||
    compareText(a.protocol, b.protocol) ||
    compareText(a.kind, b.kind)
  );
}
