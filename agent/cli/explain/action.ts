import type { InputOptions } from '../../fleet/load.ts';
import { CLAIM_NAMES } from '../../model/claim-names.ts';
import { contains, formatSpan } from '../../model/ports.ts';
import type { PolicySettings } from '../../model/settings.ts';
import type { ClaimView, Status } from '../../model/status.ts';
import { Fatal } from '../../util/errors.ts';
import { some } from '../../util/text.ts';
import { askAgent } from '../ask-agent.ts';
import { ageOf, columns, json, keyword, line, type Piece, paragraphs, print } from '../terminal.ts';
import { CLOSED_MEANINGS, MODE_MEANINGS, portOf } from '../wording.ts';
import { type Explanation, explanations, type NodeState, type Question } from './explanation.ts';

export interface ExplainOptions extends InputOptions, PolicySettings {
  readonly output: 'text' | 'json';
  readonly stateDir: string;
  readonly node?: string;
}

const PREDICTION = [
  "This is a prediction from the objects and this command's flags; the node's agent was not asked.",
  'It may be offline, in another mode or given other flags, and only it knows its host processes and published ports.',
];

export async function explain(question: Question, options: ExplainOptions): Promise<void> {
  if (options.node !== undefined) {
    // The YAML parser and the API client stay out of the agent's pod unless they are needed.
    const [view, unread] = await (await import('./predict.ts')).predict(options.node, options);
    return report(
      question,
      view,
      undefined,
      [...PREDICTION, ...unread.map(({ cause }) => line(`The ${cause}.`))],
      options,
    );
  }
  if (options.filename) throw new Fatal('files give a prediction for one node; name it with --node', 2);
  const status = await askAgent(options.stateDir);
  if (!status.ready) {
    throw new Fatal('the agent has decided nothing yet, and any rules are from an earlier run; its log says why');
  }
  const caveats = status.offline ? ['The agent cannot read its source now, so this rests on what it last saw.'] : [];
  report(question, status, status, caveats, options);
}

function report(
  question: Question,
  view: NodeState,
  live: Status | undefined,
  caveats: string[],
  { output }: ExplainOptions,
): void {
  const ports = explanations(question, view);
  const { node, pool, guard } = view;
  const agent = live ? { mode: live.mode, offline: live.offline, closed: live.closed } : null;
  if (output === 'json') print(json({ format: 1, prediction: !live, node, pool, guard, agent, ports }));
  else print(paragraphs(...ports.map((port) => [headline(port, view, live), ...chain(port, view, live)]), caveats));
}

function headline({ port, protocol, state }: Explanation, { node }: NodeState, live: Status | undefined): string {
  const verb = live?.mode === 'enforce' || (state === 'unclaimed' && live) ? 'is' : 'would be';
  const word = state === 'guarded' ? keyword('closed', 'closed by the guard') : keyword(state);
  return line(live ? '' : 'Prediction: ', `${port}/${protocol} ${verb} `, word, ` on ${node}`);
}

function chain(explanation: Explanation, view: NodeState, live: Status | undefined): string[] {
  const { state, decisions, closedClaims, refusals, problems } = explanation;
  const steps: Piece[][] = [['Pool', view.pool ?? 'none']];
  if (live && live.mode !== 'enforce') steps.push(['Mode', keyword('warning', MODE_MEANINGS[live.mode])]);
  for (const { reason, backends, attempts, since, ...claim } of decisions) {
    steps.push(['Claim', describeClaim(claim)], ['Reason', reason]);
    if (backends) steps.push(['Backends', some(backends, 8) || keyword('warning', 'none is ready and in scope')]);
    if (attempts !== undefined) steps.push(['Attempts', `${attempts} since the rules were last loaded`]);
    if (since) steps.push(['Since', `${since} (${ageOf(since)} ago)`]);
  }
  if (decisions.length === 0) steps.push(['Claim', 'none holds this port here']);
  for (const claim of closedClaims) steps.push(['Closed claim', `${describeClaim(claim)}: ${claim.reason}`]);
  for (const { owner, message } of refusals) steps.push([keyword('refused', 'Refused'), `${owner}: ${message}`]);
  steps.push(['Guard', describeGuard(explanation, view)]);
  if (state === 'open') steps.push(['Effect', "poolport leaves it to kube-proxy, or to the CNI if it is a pod's"]);
  if (state === 'unclaimed') steps.push(['Effect', 'poolport leaves it alone']);
  if (live && (state === 'closed' || state === 'guarded')) steps.push(['Effect', CLOSED_MEANINGS[live.closed]]);
  for (const { severity, owner, annotation, cause, fix } of problems) {
    steps.push([keyword(severity, 'Problem'), `${owner}: ${annotation}: ${cause}; ${fix}`]);
  }
  return columns(steps, '  ');
}

function describeClaim(claim: ClaimView): string {
  return `${CLAIM_NAMES[claim.kind].short} ${portOf(claim)} of ${claim.owner}`;
}

function describeGuard({ port, state }: Explanation, { guard: { range, active }, pool }: NodeState): string {
  if (range === null) return 'off';
  if (!contains(range, port)) return `the port is outside ${formatSpan(range)}`;
  if (!active) return pool === null ? 'not active on a node in no pool' : 'not active now';
  if (state === 'guarded') return `a port in ${formatSpan(range)} stays closed until something claims it`;
  return `the port is in ${formatSpan(range)}, but it is decided, so the guard does not apply`;
}
