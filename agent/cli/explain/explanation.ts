// Picks, from all that a node decided, what bears on one port.
import { contains, PROTOCOLS, type Protocol } from '../../model/ports.ts';
import type { ClaimView, DecisionView, NodeView, ProblemView, RefusalView, Status } from '../../model/status.ts';

export interface Question {
  readonly port: number;
  readonly protocol: Protocol | undefined;
}

/** An agent's `Status`, or as much of one as can be predicted. */
export type NodeState = NodeView & Pick<Status, 'guard'>;

/** One item of `ports` in `explain -o json`. */
export interface Explanation {
  readonly port: number;
  readonly protocol: Protocol;
  /** `guarded` is closed by the guard alone; `unclaimed` is left alone. */
  readonly state: DecisionView['state'] | 'guarded' | 'unclaimed';
  /** More than one only when pods share the port on different addresses. */
  readonly decisions: NodeView['ports'];
  /** The claims of Services that are closed on this node, and so do not compete. */
  readonly closedClaims: readonly DecisionView[];
  readonly refusals: readonly RefusalView[];
  /** Of all these owners. */
  readonly problems: readonly ProblemView[];
}

export function explanations({ port, protocol }: Question, view: NodeState): Explanation[] {
  if (protocol !== undefined) return [explanation(port, protocol, view)];
  const claimed = PROTOCOLS.map((protocol) => explanation(port, protocol, view)).filter(
    ({ decisions, closedClaims, refusals }) => decisions.length + closedClaims.length + refusals.length > 0,
  );
  return claimed.length > 0 ? claimed : [explanation(port, 'tcp', view)];
}

function explanation(port: number, protocol: Protocol, view: NodeState): Explanation {
  const onPort = (claim: ClaimView): boolean => claim.protocol === protocol && contains(claim, port);
  const decisions = view.ports.filter(onPort);
  const closedClaims = [...view.shadowed, ...view.withheld].filter(onPort);
  const refusals = view.refusals.filter(
    // A full publish range names a container's port, and a range that holds this port lost only others.
    (refusal) =>
      onPort(refusal) &&
      refusal.cause !== 'range_full' &&
      !decisions.some(({ owner }) => owner === refusal.owner && refusal.kind === 'range'),
  );
  const owners = new Set([...decisions, ...closedClaims, ...refusals].map(({ owner }) => owner));
  const guarded = view.guard.active && view.guard.range !== null && contains(view.guard.range, port);
  const state = decisions[0]?.state ?? (guarded ? 'guarded' : 'unclaimed');
  const problems = view.problems.filter(({ owner }) => owners.has(owner));
  return { port, protocol, state, decisions, closedClaims, refusals, problems };
}
