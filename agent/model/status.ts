// What the agent tells `poolport status` and `poolport explain`, as JSON on its socket.
import { join } from 'node:path';
import { type Claim, type Decision, describeRefusal, type Refusal } from './decisions.ts';
import type { Problem } from './diagnostics.ts';
import { describeOwner } from './objects.ts';
import type { Ports, Span } from './ports.ts';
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

export interface ProblemView extends Omit<Problem, 'owner'> {
  readonly owner: string;
}

export interface Status {
  readonly version: string;
  readonly node: string;
  readonly pool: string | null;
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
  readonly ports: readonly PortStatus[];
  /** See `Outcome`. */
  readonly shadowed: readonly DecisionView[];
  readonly withheld: readonly DecisionView[];
  readonly refusals: readonly RefusalView[];
  readonly problems: readonly ProblemView[];
}

export const STATUS_PATH = '/status';

export function socketIn(stateDir: string): string {
  return join(stateDir, 'agent.sock');
}

function viewClaim({ protocol, first, last, hostIP, kind, owner }: Claim): ClaimView {
  return { protocol, first, last, hostIP, kind, owner: describeOwner(owner) };
}

export function viewDecision(decision: Decision): DecisionView {
  return { ...viewClaim(decision), state: decision.state, reason: decision.reason };
}

export function viewRefusal(refusal: Refusal, pool: string | undefined): RefusalView {
  const holder = refusal.holder && describeOwner(refusal.holder.owner);
  return { ...viewClaim(refusal.claim), cause: refusal.cause, holder, message: describeRefusal(refusal, pool) };
}

export function viewProblem(problem: Problem): ProblemView {
  return { ...problem, owner: describeOwner(problem.owner) };
}
