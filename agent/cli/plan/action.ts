import { type InputOptions, load } from '../../fleet/load.ts';
import type { Relabel } from '../../fleet/nodes.ts';
import { makePlan } from '../../fleet/plan.ts';
import type { PolicySettings } from '../../model/settings.ts';
import { print } from '../terminal.ts';
import { asJson, asText } from './render.ts';

export interface PlanOptions extends InputOptions, PolicySettings {
  readonly output: 'table' | 'json';
  readonly relabel?: readonly Relabel[];
  readonly strict: boolean;
}

export async function plan(options: PlanOptions): Promise<void> {
  const result = makePlan(await load(options), options, options.relabel ?? []);
  if (result.diagnostics.some(({ severity }) => severity === 'error' || (options.strict && severity === 'warning'))) {
    process.exitCode = 1;
  }
  print(options.output === 'json' ? asJson(result) : asText(result));
}
