import { type DiagnosticView, SEVERITIES } from '../../fleet/diagnostics.ts';
import { alikePools, groupsFor, isMixed, statesIn, total } from '../../fleet/groups.ts';
import { OTHER_POOLS } from '../../fleet/nodes.ts';
import type { Move, Plan, Pool } from '../../fleet/plan.ts';
import { type Row, STATES } from '../../fleet/rows.ts';
import { CLAIM_NAMES } from '../../model/claim-names.ts';
import { formatPorts } from '../../model/ports.ts';
import { count, some } from '../../util/text.ts';
import { columns, json, keyword, line, type Piece, paragraphs, styled, table } from '../terminal.ts';

/** With more groups of pools than this, columns give way to a list for each port. */
const MAX_COLUMNS = 6;
const CLAIM_HEADINGS = ['PORT', 'CLAIM', 'OWNER'];

export function asJson({ rows, pools, moves, diagnostics }: Plan): string {
  return json({
    format: 1,
    pools: pools.map(({ name, nodes }) => ({ name, nodes })),
    ports: rows.map((row) => ({
      ...row,
      answers: groupsFor(row, pools).map((pools) => {
        const tally = total(row, pools);
        const [state, ...others] = statesIn(tally);
        return { state: others.length > 0 ? 'mixed' : state, pools: pools.map(({ name }) => name), nodes: tally };
      }),
    })),
    moves,
    findings: diagnostics,
  });
}

export function asText(plan: Plan): string {
  const body = plan.moves.length > 0 ? plan.moves.map(moveLines) : portBlocks(plan);
  return paragraphs(...body, plan.diagnostics.flatMap(diagnosticLines), [summary(plan)]);
}

function portBlocks(plan: Plan): string[][] {
  if (plan.rows.length === 0) return [];
  const groups = alikePools(plan);
  if (groups.length > MAX_COLUMNS) return [listByPort(plan)];
  const headings = groups.map((pools) => `${nameOf(pools[0]?.name)}${pools.length > 1 ? ` +${pools.length - 1}` : ''}`);
  const rows = plan.rows.map((row) => [...claimCells(row), ...groups.map((pools) => stateCell(row, pools))]);
  const legend = groups.flatMap((pools, index) => {
    const names = pools.map(({ name }) => nameOf(name));
    return pools.length > 1 ? [[`${headings[index]}:`, some(names, 8)]] : [];
  });
  if (plan.pools.some(({ name }) => name === OTHER_POOLS)) {
    legend.push([`${OTHER_POOLS}:`, 'any pool that no rule names; add Nodes to the input to check the names']);
  }
  return [table([...CLAIM_HEADINGS, ...headings], rows), columns(legend)];
}

function listByPort({ rows, pools }: Plan): string[] {
  const lines = rows.flatMap((row) => {
    const rankOf = (group: Pool[]): number => STATES.findIndex((state) => group[0]?.tallies.get(row)?.[state]);
    const groups = groupsFor(row, pools).sort((a, b) => a.length - b.length || rankOf(a) - rankOf(b));
    const complete = groups.flat().length === pools.length;
    return groups.map((group, index) => {
      const names = group.map(({ name }) => nameOf(name));
      const isRest = complete && index === groups.length - 1 && names.length > 4;
      const where = isRest ? describeRest(group, index === 0) : some(names);
      return [...(index === 0 ? claimCells(row) : ['', '', '']), stateCell(row, group), where];
    });
  });
  return table([...CLAIM_HEADINGS, 'STATE', 'POOLS'], lines);
}

function describeRest(pools: readonly Pool[], isAll: boolean): string {
  const unnamed = pools.filter(({ name }) => name === null || name === OTHER_POOLS).map(({ name }) => nameOf(name));
  return [`${isAll ? 'all' : 'the other'} ${pools.length - unnamed.length}`, ...unnamed].join(', ');
}

function claimCells({ protocol, first, last, for: target, kind, owner }: Row): string[] {
  const port = first === null || last === null ? `auto:${target}/${protocol}` : formatPorts({ protocol, first, last });
  return [port, CLAIM_NAMES[kind].short, owner];
}

/** `open`, or `open 2/5` when only two of five nodes say so. */
function stateCell(row: Row, pools: readonly Pool[]): Piece {
  const tally = total(row, pools);
  const states = statesIn(tally);
  const [first] = states;
  if (first === undefined) return '-';
  if (!pools.some((pool) => isMixed(pool, row))) return keyword(first);
  const nodes = pools.reduce((sum, pool) => sum + pool.nodes.length, 0);
  const shown = states.filter((state) => state !== 'closed' || states.length === 1);
  return keyword(first, shown.map((state) => `${state} ${tally[state]}/${nodes}`).join(', '));
}

function moveLines({ node, from, to, changes }: Move): string[] {
  const move = `Moving ${node} from ${from ?? 'no pool'} to ${to ?? 'no pool'}`;
  if (changes.length === 0) return [line(`${move} changes no port.`)];
  const rows = changes.map((change) => [
    ...claimCells(change),
    keyword(change.before ?? '-'),
    keyword(change.after ?? '-'),
  ]);
  return [line(`${move} changes:`), ...table([...CLAIM_HEADINGS, 'BEFORE', 'AFTER'], rows)];
}

function diagnosticLines({ severity, object, message, pools }: DiagnosticView): string[] {
  const indent = ' '.repeat('warning: '.length);
  const label = keyword(severity, `${severity}:`.padEnd(indent.length));
  const lines = object ? [line(label, styled('bold', object)), line(indent, message)] : [line(label, message)];
  if (pools.length > 1) lines.push(line(indent, `The same in: ${some(pools.slice(1).map(nameOf))}`));
  return lines;
}

function summary({ rows, pools, diagnostics }: Plan): string {
  const found = SEVERITIES.flatMap((severity) => {
    const amount = diagnostics.filter((diagnostic) => diagnostic.severity === severity).length;
    return amount > 0 ? count(amount, severity) : [];
  });
  const named = pools.filter(({ name }) => name !== null && name !== OTHER_POOLS).length;
  const nodes = pools.reduce((sum, { nodes }) => sum + nodes.length, 0);
  const scope = nodes > 0 ? ` on ${count(nodes, 'node')} in ${count(named, 'pool')}` : '';
  return `${count(rows.length, 'claim')}${scope}: ${found.join(', ') || 'no problems'}.`;
}

function nameOf(pool: string | null | undefined): string {
  return pool ?? '(no pool)';
}
