import type { Node } from '../model/objects.ts';
import { poolOf } from '../model/objects.ts';
import type { PolicySettings } from '../model/settings.ts';
import { matchListen } from './annotations/listen.ts';
import { matchesSelector } from './annotations/selector.ts';
import type { ServiceClaims } from './claims.ts';

/** Whether a Service listens on a node. It governs every port of the Service. */
export interface Listening {
  readonly open: boolean;
  readonly reason: string;
  /** `listen` names the node's pool, which makes the Service's requests stronger. */
  readonly named: boolean;
}

export function listening({ listen, selector }: ServiceClaims, node: Node, settings: PolicySettings): Listening {
  if (selector === 'malformed') return { open: false, reason: 'node-selector is malformed', named: false };
  if (!matchesSelector(selector, node.labels)) {
    return { open: false, reason: "node-selector does not match the node's labels", named: false };
  }
  if (listen === undefined) {
    const reason = selector.length > 0 ? "node-selector matches the node's labels" : 'no listen rule';
    return { open: true, reason, named: false };
  }
  const pool = poolOf(node, settings.poolLabel);
  if (pool === undefined) {
    const reason = `the node is in no pool, and --orphan-nodes is ${settings.orphanNodes}`;
    return { open: settings.orphanNodes === 'open', reason, named: false };
  }
  const { open, token } = matchListen(listen, pool);
  const reason =
    token === undefined ? `listen does not name pool ${pool}` : `"${token}" in listen matches pool ${pool}`;
  return { open, reason, named: token === pool };
}
