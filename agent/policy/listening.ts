import type { Node } from '../model/objects.ts';
import { poolOf } from '../model/objects.ts';
import { matchesPatterns } from '../model/patterns.ts';
import type { PolicySettings } from '../model/settings.ts';
import { matchListen } from './annotations/listen.ts';
import { matchesSelector } from './annotations/selector.ts';
import type { ServiceClaims } from './claims.ts';

/** Whether a Service listens on a node. It governs every port of the Service. */
export interface Listening {
  readonly open: boolean;
  /** What decided: an annotation, the lack of any, or the lack of a pool. */
  readonly rule: 'none' | 'listen' | 'pools' | 'node-selector' | 'allow-from' | 'no-pool';
  readonly reason: string;
  /** `listen` or `pools` names the node's pool, which makes the Service's requests stronger. */
  readonly named: boolean;
}

/** `node-selector`, `pools` and `listen` must all agree. */
export function listening(
  claims: ServiceClaims,
  node: Node,
  settings: Pick<PolicySettings, 'poolLabel' | 'orphanNodes'>,
): Listening {
  const { listen, selector, pools, allowFrom } = claims;
  const pool = poolOf(node, settings.poolLabel);
  if (selector === 'malformed') return closed('node-selector', 'node-selector is malformed');
  if (pools === 'malformed') return closed('pools', 'pools is malformed');
  if (allowFrom === 'malformed') return closed('allow-from', 'allow-from is malformed');
  if (!matchesSelector(selector, node.labels))
    return closed('node-selector', "node-selector does not match the node's labels");
  if (pools !== undefined && !matchesPatterns(pools, pool)) {
    if (pool === undefined) return closed('no-pool', 'the node is in no pool, so pools cannot match');
    return closed('pools', `pools does not match pool ${pool}`);
  }

  const named = pool !== undefined && pools?.included.names.has(pool) === true;
  if (listen === undefined) {
    if (pools !== undefined) return { open: true, rule: 'pools', reason: `pools matches pool ${pool}`, named };
    if (selector.length === 0) return { open: true, rule: 'none', reason: 'no listen rule', named };
    return { open: true, rule: 'node-selector', reason: "node-selector matches the node's labels", named };
  }
  if (pool === undefined) {
    const reason = `the node is in no pool, and --orphan-nodes is ${settings.orphanNodes}`;
    return { open: settings.orphanNodes === 'open', rule: 'no-pool', reason, named };
  }
  const { open, token } = matchListen(listen, pool);
  const reason =
    token === undefined ? `listen does not name pool ${pool}` : `"${token}" in listen matches pool ${pool}`;
  return { open, rule: 'listen', reason, named: named || token === pool };
}

function closed(rule: Listening['rule'], reason: string): Listening {
  return { open: false, rule, reason, named: false };
}
