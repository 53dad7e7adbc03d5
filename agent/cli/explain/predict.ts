import { Forecast } from '../../fleet/forecast.ts';
import { gatewayServices } from '../../fleet/gateways.ts';
import { type InputOptions, load } from '../../fleet/load.ts';
import { nodeNamed } from '../../fleet/nodes.ts';
import type { Diagnostic } from '../../model/diagnostics.ts';
import type { PolicySettings } from '../../model/settings.ts';
import { viewNode } from '../../model/status.ts';
import type { NodeState } from './explanation.ts';

/** What the agent on this node would decide from these objects, and what could not be read of them. */
export async function predict(
  name: string,
  options: InputOptions & PolicySettings,
): Promise<[NodeState, unread: Diagnostic[]]> {
  const inventory = await load(options, name);
  const services = [...inventory.serviceRecords(), ...gatewayServices(inventory).services];
  const forecast = new Forecast(inventory, options, { services });
  const desired = forecast.desiredOn(nodeNamed(inventory, name));
  const guard = { range: options.guardRange === 'off' ? null : options.guardRange, active: desired.outcome.guard };
  const view = viewNode(desired, ({ owner }) =>
    owner.kind === 'Service' && !forecast.knowsBackends ? { backends: undefined } : {},
  );
  return [{ ...view, guard }, inventory.unread];
}
