import { poolOf } from '../../model/objects.ts';
import { Fatal } from '../../util/errors.ts';
import { didYouMean } from '../../util/spelling.ts';
import { printable, quote } from '../../util/text.ts';
import type { FleetView } from './view.ts';

/** Selecting no node is an error, so that a typo cannot pass for a fleet that is current. */
export function noNodeSelected(view: FleetView, patterns: readonly string[] | undefined, poolLabel: string): Fatal {
  if (patterns === undefined) return new Fatal('the cluster has no nodes; check --kubeconfig and --context', 2);
  const pools = new Set([...view.nodes.values()].flatMap((node) => poolOf(node, poolLabel) ?? []));
  const fix = didYouMean(patterns[0] ?? '', pools, `see "kubectl get nodes -L ${poolLabel}"`);
  return new Fatal(printable(`no node is in a pool that matches ${quote(patterns.join(','))}; ${fix}`), 2);
}
