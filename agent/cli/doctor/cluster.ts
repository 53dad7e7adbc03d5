// The agent, its rights and its Node.
import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { hasStatus } from '../../cluster/api/client.ts';
import { type Kind, kindsReadWith } from '../../cluster/kinds.ts';
import type { Diagnostic } from '../../model/diagnostics.ts';
import { poolOf } from '../../model/objects.ts';
import { messageOf } from '../../util/errors.ts';
import { quote } from '../../util/text.ts';
import { MODE_MEANINGS } from '../wording.ts';
import { error, note, warning } from './diagnostics.ts';
import type { AgentFlags, Facts } from './facts.ts';

export function checkAgent({ agent }: Facts): Diagnostic[] {
  if ('cause' in agent) return [agent];
  const findings: Diagnostic[] = [];
  const seeLog = 'its log names the cause';
  if (!agent.ready) findings.push(error('not_ready', 'the agent is not ready, so it decides no port', seeLog));
  else if (agent.offline)
    findings.push(warning('offline', 'the agent cannot read its source, and serves what it last saw', seeLog));
  if (agent.mode !== 'enforce') {
    const fix = 'to enforce, check --mode, the Node label poolport.dev/mode and the file "disabled" in --state-dir';
    findings.push(note('mode', `the mode is ${MODE_MEANINGS[agent.mode]}`, fix));
  }
  return findings;
}

interface Right extends Pick<Kind, 'group' | 'plural' | 'withoutIt'> {
  readonly verbs: readonly string[];
  readonly optional?: boolean;
}

function rightsFor(flags: AgentFlags): Right[] {
  const events = { group: '', plural: 'events', withoutIt: 'owners hear of no clash', optional: true };
  const publish = { group: '', plural: 'pods', withoutIt: 'pods never learn their published ports', verbs: ['patch'] };
  return [
    ...kindsReadWith(flags).map((kind) => ({ ...kind, verbs: ['list', 'watch'] })),
    { ...events, verbs: ['create', 'get', 'patch'] },
    ...(flags.publishRange === 'off' ? [] : [publish]),
  ];
}

/** With --manifests, there are files to read and no rights to have. */
export async function checkSource(facts: Facts): Promise<Diagnostic[]> {
  if (facts.flags.manifests) {
    return facts.manifests().then(
      () => [],
      (failure) => [error('manifests', messageOf(failure), 'until it is fixed, the agent keeps its last good state')],
    );
  }
  const client = await facts.client();
  // A review is a question: the API server stores nothing.
  const may = async (verb: string, { group, plural: resource }: Right): Promise<boolean> => {
    const path = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
    const body = { spec: { resourceAttributes: { verb, group, resource } } };
    return (await client.json<V1SelfSubjectAccessReview>(path, { method: 'POST', body })).status?.allowed === true;
  };
  const findings: Diagnostic[] = [];
  try {
    for (const right of rightsFor(facts.flags)) {
      const allowed = await Promise.all(right.verbs.map((verb) => may(verb, right)));
      const missing = right.verbs.filter((_, index) => !allowed[index]);
      if (missing.length === 0) continue;
      const cause = `the agent may not ${missing.join(' or ')} ${right.plural}, so ${right.withoutIt}`;
      const fix = 'apply the RBAC of daemonset/poolport.yaml, or upgrade the Helm release';
      findings.push((right.optional ? warning : error)('rights', cause, fix));
    }
  } catch (failure) {
    if (!hasStatus(failure, 401)) throw new Error(`${client.server} gave no answer on rights (${messageOf(failure)})`);
    findings.push(
      error('credentials', "the API server rejects the agent's credentials (401)", 'check its token or --kubeconfig'),
    );
  }
  return findings;
}

export async function checkPool(facts: Facts): Promise<Diagnostic[]> {
  const { nodeName = '', poolLabel, orphanNodes, manifests } = facts.flags;
  const { agent } = facts;
  // The agent's word is enough, and is there even when the API server is not.
  if ('ready' in agent && agent.pool !== null) return [];
  const node = await facts.node();
  if (node === undefined && !(manifests && (await facts.manifests()).nodes.size === 0)) {
    return [
      error('no_node', `there is no Node ${quote(nodeName)}`, 'set --node-name to a name from "kubectl get nodes"'),
    ];
  }
  if (node !== undefined && poolOf(node, poolLabel) !== undefined) return [];
  const similar = Object.keys(node?.labels ?? {}).find((key) => key !== poolLabel && /pool/i.test(key));
  const label = manifests
    ? `give it a Node with that label in ${manifests}`
    : `kubectl label node ${nodeName} ${poolLabel}=POOL`;
  const cause = `the Node has no label ${poolLabel}, so it is in no pool and every Service with a listen rule is ${orphanNodes} here`;
  return [warning('no_pool', cause, similar ? `set --pool-label ${similar}, or: ${label}` : label)];
}
