/**
 * What a client should meet on a node's port, worked out from the documentation alone.
 * It imports nothing from the agent, so that the two cannot share a mistake.
 */

export interface ModelNode {
  pool?: string;
  tier?: string;
  mode?: 'enforce' | 'observe' | 'off';
  /** Whether kube-proxy runs there. If not, the agent serves every port itself. */
  kubeProxy: boolean;
}

export interface ModelService {
  type: 'NodePort' | 'LoadBalancer' | 'ClusterIP' | 'deleted';
  listen?: string[];
  /** The `tier` label that its node-selector asks for. */
  tier?: string;
  backend: string;
}

export function expectedAnswer(service: ModelService, node: ModelNode): string {
  if (service.type === 'ClusterIP' || service.type === 'deleted') return 'refused';
  const enforcing = (node.mode ?? 'enforce') === 'enforce';
  const answers = enforcing ? listensOn(service, node) : node.kubeProxy;
  return answers ? service.backend : 'refused';
}

function listensOn({ listen, tier }: ModelService, node: ModelNode): boolean {
  if (tier !== undefined && tier !== node.tier) return false;
  if (listen === undefined || node.pool === undefined) return true;
  const firstMention = (name) => listen.find((entry) => entry === name || entry === `-${name}`);
  const entry = firstMention(node.pool) ?? firstMention('*');
  return entry !== undefined && !entry.startsWith('-');
}
