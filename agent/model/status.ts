// What the agent tells `poolport status` and `poolport explain`, as JSON on its socket.

import { join } from 'node:path';
import { compareText } from '../util/text.ts';
import type { Claim, Decision, Refusal } from './decisions.ts';
import type { ObjectDiagnostic } from './diagnostics.ts';
import { backendsOfPort, type Desired, formatBackend } from './enforced.ts';
import { describeOwner } from './objects.ts';
import type { Ports, Span } from './ports.ts';
import { describeRefusal } from './refusals.ts';
import type { Mode } from './settings.ts';

export interface ClaimView extends Ports {
  readonly kind: Claim['kind'];
  /** Such as `Service default/web`. */
  readonly owner: string;
  readonly hostIP?: string;
}

export interface DecisionView extends ClaimView {
  readonly state: Decision['state'];
  readonly reason: string;
}

export interface PortStatus extends DecisionView {
  /** When it took this state and owner, as RFC 3339. */
  readonly since: string;
  /** Of a forwarded port: `address:port`, or the address alone for a range. */
  readonly backends?: readonly string[];
  /** Of a closed port: connection attempts since the table was last loaded. */
  readonly attempts?: number;
}

export interface RefusalView extends ClaimView {
  readonly cause: Refusal['cause'];
  readonly holder?: string;
  readonly message: string;
}

export interface ProblemView extends Pick<ObjectDiagnostic, 'severity' | 'cause' | 'fix'> {
  readonly owner: string;
  readonly annotation: string;
}

/** What a node decided: the part of a `Status` that can also be predicted. */
export interface NodeView<Port = DecisionView & Partial<PortStatus>> {
  readonly node: string;
  readonly pool: string | null;
  readonly ports: readonly Port[];
  /** See `Outcome`. */
  readonly shadowed: readonly DecisionView[];
  readonly withheld: readonly DecisionView[];
  readonly refusals: readonly RefusalView[];
  readonly problems: readonly ProblemView[];
}

export interface Status extends NodeView<PortStatus> {
  readonly version: string;
  readonly mode: Mode;
  readonly ready: boolean;
  readonly offline: boolean;
  /** The action in force, which IPVS can change from the flag's. */
  readonly closed: 'release' | 'reject' | 'drop';
  readonly guard: { readonly range: Span | null; readonly active: boolean };
  readonly markBit: number;
  readonly nodeportAddresses: 'primary' | 'all' | readonly string[];
  readonly lastSync: string | null;
  /** Since the snapshot on disk was written. */
  readonly snapshotAgeSeconds: number | null;
}

export const STATUS_PATH = '/status';

export function socketIn(stateDir: string): string {
  return join(stateDir, 'agent.sock');
}

function viewClaim({ protocol, first, last, hostIP, kind, owner }: Claim): ClaimView {
  return { protocol, first, last, hostIP, kind, owner: describeOwner(owner) };
}

/** `more` adds what only a running agent knows of a port. */
export function viewNode<More>(desired: Desired, more: (decision: Decision) => More): NodeView<DecisionView & More> {
  const { pool, decisions, shadowed, withheld, refusals, problems } = desired.outcome;
  const backendsOf = (decision: Decision): string[] | undefined =>
    decision.state === 'forwarded' ? [...new Set(backendsOfPort(desired, decision).map(formatBackend))] : undefined;
  return {
    node: desired.records.node.name,
    pool: pool ?? null,
    ports: decisions
      .map((decision) => ({ ...viewDecision(decision), backends: backendsOf(decision), ...more(decision) }))
      .sort((a, b) => a.first - b.first || compareText(a.protocol, b.protocol)),
    shadowed: shadowed.map(viewDecision),
    withheld: withheld.map(viewDecision),
    refusals: refusals.map((refusal) => ({
      ...viewClaim(refusal.claim),
      cause: refusal.cause,
      holder: refusal.holder && describeOwner(refusal.holder.owner),
      message: describeRefusal(refusal, pool),
    })),
    problems: problems.map(viewProblem),
  };
}

function viewDecision(decision: Decision): DecisionView {
  return { ...viewClaim(decision), state: decision.state, reason: decision.reason };
}

function viewProblem({ severity, cause, fix, object, subject = '' }: ObjectDiagnostic): ProblemView {
  return { severity, cause, fix, owner: describeOwner(object), annotation: subject };
}
