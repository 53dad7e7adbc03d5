import { Findings } from '../../fleet/findings.ts';
import { Forecast } from '../../fleet/forecast.ts';
import { type InputOptions, load } from '../../fleet/load.ts';
import { nodeNamed } from '../../fleet/sites.ts';
import type { Decision } from '../../model/decisions.ts';
import type { PolicySettings } from '../../model/settings.ts';
import { viewNode } from '../../model/status.ts';
import type { NodeView } from './explanation.ts';

/** What the agent on this node would decide from these objects, and what could not be read of them. */
export async function predict(
  name: string,
  options: InputOptions & PolicySettings,
): Promise<[NodeView, gaps: string[]]> {
  const inventory = await load(options, name);
  const node = nodeNamed(inventory, name);
  const forecast = new Forecast(inventory, [...inventory.nodes.values()], options, new Findings());
  const desired = forecast.desiredOn(node);
  const guard = { range: options.guardRange === 'off' ? null : options.guardRange, active: desired.outcome.guard };
  const unknown = (decision: Decision): boolean => decision.owner.kind === 'Service' && !forecast.knowsBackends;
  return [
    { ...viewNode(desired, (decision) => (unknown(decision) ? { backends: undefined } : {})), guard },
    inventory.gaps,
  ];
}
