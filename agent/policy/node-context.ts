import { type Node, type PortPolicy, poolOf } from '../model/objects.ts';
import type { PolicySettings } from '../model/settings.ts';
import { sameItems } from '../util/collections.ts';
import { compareText } from '../util/text.ts';
import { NodePolicy } from './port-policy/node-policy.ts';
import { type ParsedPolicy, parsePolicy } from './port-policy/parse.ts';

/** All that one owner's claims depend on, besides the owner. */
export interface NodeContext {
  readonly node: Node;
  readonly pool: string | undefined;
  readonly settings: PolicySettings;
  readonly policy: NodePolicy;
}

const known = new WeakMap<Node, NodeContext>();

/** The same object for as long as nothing in it changes, so that it can key a cache. */
export function nodeContext(node: Node, settings: PolicySettings, policies: readonly PortPolicy[] = []): NodeContext {
  const selecting = policiesSelecting(node, policies, settings.poolLabel);
  const last = known.get(node);
  if (last?.settings === settings && sameItems(last.policy.selecting, selecting)) return last;
  const context = { node, pool: poolOf(node, settings.poolLabel), settings, policy: new NodePolicy(selecting) };
  known.set(node, context);
  return context;
}

/** By name. */
export function policiesSelecting(node: Node, policies: readonly PortPolicy[], poolLabel: string): ParsedPolicy[] {
  const pool = poolOf(node, poolLabel);
  return policies
    .map(parsePolicy)
    .filter((policy) => policy.selects(node, pool))
    .sort((a, b) => compareText(a.name, b.name));
}
