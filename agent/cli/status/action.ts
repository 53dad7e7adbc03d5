import { CLAIM_NAMES } from '../../model/claim-names.ts';
import { formatSpan } from '../../model/ports.ts';
import type { PortStatus, Status } from '../../model/status.ts';
import { count } from '../../util/text.ts';
import { askAgent } from '../ask-agent.ts';
import { ageOf, columns, duration, json, keyword, type Piece, paragraphs, print, styled, table } from '../terminal.ts';
import { CLOSED_MEANINGS, MODE_MEANINGS, portOf } from '../wording.ts';

export interface StatusOptions {
  readonly output: 'table' | 'json';
  readonly stateDir: string;
}

export async function status({ output, stateDir }: StatusOptions): Promise<void> {
  const found = await askAgent(stateDir);
  print(output === 'json' ? json(found) : paragraphs(overview(found), portTable(found), troubles(found)));
}

function overview(status: Status): string[] {
  const { node, pool, ready, offline, lastSync, snapshotAgeSeconds: age, guard } = status;
  const synced = lastSync === null ? 'nothing synced yet' : `last sync ${ageOf(lastSync)} ago`;
  const health = [ready ? 'ready' : 'not ready', ...(offline ? ['offline (its source cannot be read)'] : []), synced];
  return columns([
    ['Node', `${node}, in ${pool === null ? 'no pool' : `pool ${pool}`}`],
    ['Agent', keyword(ready && !offline ? 'ok' : 'warning', `${status.version}, ${health.join(', ')}`)],
    ['Mode', MODE_MEANINGS[status.mode]],
    ['Closed', CLOSED_MEANINGS[status.closed]],
    ['Guard', guard.range === null ? 'off' : `${formatSpan(guard.range)}, ${guard.active ? 'active' : 'not active'}`],
    ['Snapshot', age === null ? 'none' : `written ${duration(age)} ago`],
  ]);
}

function portTable({ ports }: Status): string[] {
  if (ports.length === 0) return ['No port is decided on this node.'];
  const rows = ports.map((port) => [
    portOf(port),
    keyword(port.state),
    CLAIM_NAMES[port.kind].short,
    port.owner,
    ageOf(port.since),
    traffic(port),
    port.reason,
  ]);
  return table(['PORT', 'STATE', 'CLAIM', 'OWNER', 'AGE', 'TRAFFIC', 'REASON'], rows);
}

function traffic({ backends, attempts }: PortStatus): Piece {
  if (backends?.length === 0) return styled('yellow', 'no backend');
  if (backends !== undefined) return count(backends.length, 'backend');
  return attempts === undefined ? '-' : count(attempts, 'attempt');
}

function troubles({ refusals, problems }: Status): string[] {
  return columns([
    ...refusals.map(({ owner, message }) => [keyword('refused', 'refused:'), `${owner}: ${message}`]),
    ...problems.map(({ severity, owner, annotation, cause, fix }) => [
      keyword(severity, `${severity}:`),
      `${owner}: ${annotation}: ${cause}; ${fix}`,
    ]),
  ]);
}
