// The agent, its rights and its Node.
import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { hasStatus } from '../../cluster/api/client.ts';
import { poolOf } from '../../model/objects.ts';
import { messageOf } from '../../util/errors.ts';
import { quote } from '../../util/text.ts';
import { MODE_MEANINGS } from '../wording.ts';
import type { AgentFlags, Facts } from './facts.ts';
import { error, type Finding, note, warning } from './finding.ts';

export function checkAgent({ agent }: Facts): Finding[] {
  if (typeof agent === 'string') {
    const [cause = agent, fix = ''] = agent.split('; ');
    return [warning(cause, fix)];
  }
  const findings: Finding[] = [];
  if (!agent.ready) findings.push(error('the agent is not ready, so it decides no port', 'its log names the cause'));
  else if (agent.offline) {
    findings.push(warning('the agent cannot read its source, and serves what it last saw', 'its log names the cause'));
  }
  if (agent.mode !== 'enforce') {
    const fix = 'to enforce, check --mode, the Node label poolport.dev/mode and the file "disabled" in --state-dir';
    findings.push(note(`the mode is ${MODE_MEANINGS[agent.mode]}`, fix));
  }
  return findings;
}

interface Right {
  readonly group?: string;
  readonly resource: string;
  readonly verbs: readonly string[];
  readonly severity: typeof error;
  readonly otherwise: string;
}

function rightsFor({ hostPorts, publishRange }: AgentFlags): Right[] {
  const verbs = ['list', 'watch'];
  const stuck = { verbs, severity: error, otherwise: 'it cannot follow the cluster' };
  return [
    { resource: 'services', ...stuck },
    { resource: 'nodes', ...stuck },
    ...(hostPorts === 'on' || publishRange !== 'off' ? [{ resource: 'pods', ...stuck }] : []),
    { group: 'discovery.k8s.io', resource: 'endpointslices', ...stuck, otherwise: 'it cannot forward a Service port' },
    { resource: 'events', verbs: ['create', 'get', 'patch'], severity: warning, otherwise: 'owners hear of no clash' },
    ...(publishRange === 'off'
      ? []
      : [{ resource: 'pods', verbs: ['patch'], severity: error, otherwise: 'pods never learn their published ports' }]),
  ];
}

/** With --manifests, there are files to read and no rights to have. */
export async function checkSource(facts: Facts): Promise<Finding[]> {
  if (facts.flags.manifests) {
    return facts.manifests().then(
      () => [],
      (failure) => [error(messageOf(failure), 'until it is mended, the agent keeps its last good state')],
    );
  }
  const client = await facts.client();
  // A review is a question: the API server stores nothing.
  const may = async (verb: string, { group, resource }: Right): Promise<boolean> => {
    const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
    const body = { spec: { resourceAttributes: { verb, group, resource } } };
    return (await client.json<V1SelfSubjectAccessReview>(path, { method: 'POST', body })).status?.allowed === true;
  };
  const findings: Finding[] = [];
  try {
    for (const right of rightsFor(facts.flags)) {
      const allowed = await Promise.all(right.verbs.map((verb) => may(verb, right)));
      const missing = right.verbs.filter((_, index) => !allowed[index]);
      if (missing.length === 0) continue;
      const cause = `the agent may not ${missing.join(' or ')} ${right.resource}, so ${right.otherwise}`;
      findings.push(right.severity(cause, 'apply the RBAC of daemonset/poolport.yaml, or upgrade the Helm release'));
    }
  } catch (failure) {
    if (!hasStatus(failure, 401)) throw new Error(`${client.server} gave no answer on rights (${messageOf(failure)})`);
    findings.push(error("the API server rejects the agent's credentials (401)", 'check its token or --kubeconfig'));
  }
  return findings;
}

export async function checkPool(facts: Facts): Promise<Finding[]> {
  const { nodeName = '', poolLabel, orphanNodes, manifests } = facts.flags;
  const { agent } = facts;
  // The agent's word is enough, and is there even when the API server is not.
  if (typeof agent !== 'string' && agent.pool !== null) return [];
  const node = await facts.node();
  if (node === undefined && !(manifests && (await facts.manifests()).nodes.size === 0)) {
    return [error(`there is no Node ${quote(nodeName)}`, 'set --node-name to a name from "kubectl get nodes"')];
  }
  if (node !== undefined && poolOf(node, poolLabel) !== undefined) return [];
  const similar = Object.keys(node?.labels ?? {}).find((key) => key !== poolLabel && /pool/i.test(key));
  const label = manifests
    ? `give it a Node with that label in ${manifests}`
    : `kubectl label node ${nodeName} ${poolLabel}=POOL`;
  return [
    warning(
      `the Node has no label ${poolLabel}, so it is in no pool and every Service with a listen rule is ${orphanNodes} here`,
      similar ? `set --pool-label ${similar}, or: ${label}` : label,
    ),
  ];
}
