import { Findings } from '../../fleet/findings.ts';
import { Forecast } from '../../fleet/forecast.ts';
import { type InputOptions, load } from '../../fleet/load.ts';
import { nodeNamed } from '../../fleet/sites.ts';
import { familyOf } from '../../model/addresses.ts';
import type { Decision, PolicySettings } from '../../model/decisions.ts';
import type { Node } from '../../model/objects.ts';
import { viewDecision, viewProblem, viewRefusal } from '../../model/status.ts';
import type { NodeView } from './explanation.ts';

/** What the agent on this node would decide from these objects, and what could not be read of them. */
export async function predict(
  name: string,
  options: InputOptions & PolicySettings,
): Promise<[NodeView, gaps: string[]]> {
  const inventory = await load(options, name);
  const node = nodeNamed(inventory, name);
  const forecast = new Forecast(inventory, [...inventory.nodes.values()], options, new Findings());
  const { pool, guard, decisions, shadowed, withheld, refusals, problems } = forecast.outcomeOn(node);
  const view: NodeView = {
    node: name,
    pool: pool ?? null,
    guard: { range: options.guardRange === 'off' ? null : options.guardRange, active: guard },
    ports: decisions.map((decision) => ({ ...viewDecision(decision), backends: backendsOf(decision, node, forecast) })),
    shadowed: shadowed.map(viewDecision),
    withheld: withheld.map(viewDecision),
    refusals: refusals.map((refusal) => viewRefusal(refusal, pool)),
    problems: problems.map(viewProblem),
  };
  return [view, inventory.gaps];
}

function backendsOf(decision: Decision, node: Node, forecast: Forecast): string[] | undefined {
  if (decision.state !== 'forwarded') return undefined;
  const { target } = decision;
  if (target.kind === 'service' && !forecast.knowsBackends) return undefined;
  const backends =
    target.kind === 'pod'
      ? target.pod.addresses.map((address) => ({ address, port: target.port.containerPort }))
      : forecast.backendsOn(node, target);
  return backends.map(({ address, port }) => {
    if (port === 0) return address;
    return familyOf(address) === 6 ? `[${address}]:${port}` : `${address}:${port}`;
  });
}
