// What must be read, from the cluster and from the host, before some records can be planned.
import { keyOf, poolOf, type Records } from '../model/objects.ts';
import type { Needs } from '../model/resources.ts';
import type { PolicySettings } from '../model/settings.ts';
import { type Claims, claimsOf, type PodClaims, type ServiceClaims } from './claims.ts';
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
  const wanting = claims.services.filter((service) => serviceOnNode(service, records.node, settings).wantsForwarding);
  const forwarded = new Map(wanting.map((claims) => [keyOf(claims.service), claims]));
  const demands: Demands = {
    claims,
    forwarded,
    cluster: {
      slicesOf: settings.serve === 'all' ? 'all' : [...forwarded.keys()],
      pool: wanting.some(({ scope }) => scope === 'pool') ? poolOf(records.node, settings.poolLabel) : undefined,
    },
    yieldToListeners: [
      ...wanting.filter(({ requests, ranges }) => requests.length + ranges.length > 0),
      ...claims.pods.filter(({ publish }) => publish.length > 0),
    ],
  };
  known.set(records, { ...demands, settings });
  return demands;
}
