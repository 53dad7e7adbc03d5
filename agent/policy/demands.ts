// What must be read, from the cluster and from the host, before some records can be planned.

import { keyOf, type Records } from '../model/objects.ts';
import type { Needs } from '../model/resources.ts';
import { type PolicySettings, watchesPods } from '../model/settings.ts';
import { type Claims, claimsOf, type PodClaims, type ServiceClaims } from './claims.ts';
import { nodeContext } from './node-context.ts';
import { serviceOnNode } from './service-on-node.ts';

export interface Demands {
  readonly claims: Claims;
  /** The Services that want forwarding on this node, by key. */
  readonly forwarded: ReadonlyMap<string, ServiceClaims>;
  readonly cluster: Needs;
  /** The claims that a host process would win against. */
  readonly yieldToListeners: readonly (ServiceClaims | PodClaims)[];
}

const known = new WeakMap<Records, Demands & { readonly settings: PolicySettings }>();

export function demandsOf(records: Records, settings: PolicySettings): Demands {
  const last = known.get(records);
  if (last?.settings === settings) return last;

  const claims = claimsOf(records);
  const context = nodeContext(records.node, settings, records.policies);
  const wanting = claims.services.filter((service) => serviceOnNode(service, context).wantsForwarding);
  const tiers = wanting.flatMap(({ tiers }) => tiers ?? []);
  const forwarded = new Map(wanting.map((claims) => [keyOf(claims.service), claims]));
  const demands: Demands = {
    claims,
    forwarded,
    cluster: {
      slicesOf: settings.serve === 'all' ? 'all' : [...forwarded.keys()],
      pool: tiers.some(({ kind }) => kind === 'pool') ? context.pool : undefined,
      tierPools: [...new Set(tiers.flatMap((tier) => (tier.kind === 'pools' ? tier.pattern : [])))].sort(),
      // Under a policy, even a hostPort that portmap serves must be let through the guard.
      pods: watchesPods(settings) || context.policy.names.length > 0,
    },
    yieldToListeners: [
      ...wanting.filter(({ requests, ranges }) => requests.length + ranges.length > 0),
      ...claims.pods.filter(({ publish }) => publish.length > 0),
    ],
  };
  known.set(records, { ...demands, settings });
  return demands;
}
