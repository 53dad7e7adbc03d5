// What the API server knows of the agents: the requests that they made, and the Events that they wrote.
import { readFileSync, writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { AGENT_NAMESPACE } from './index.ts';

// Each test file has a /run of its own.
const POLICY_FILE = '/run/audit-policy.json';
const LOG_FILE = '/run/audit.log';

/** Options for `Sandbox.withControlPlane` that make `requestsOf` work. */
export function audited() {
  const rules = [{ level: 'Metadata', users: [`system:serviceaccount:${AGENT_NAMESPACE}:poolport`] }];
  const policy = { apiVersion: 'audit.k8s.io/v1', kind: 'Policy', omitStages: ['RequestReceived'], rules };
  writeFileSync(POLICY_FILE, JSON.stringify(policy));
  return { apiServerFlags: [`--audit-policy-file=${POLICY_FILE}`, `--audit-log-path=${LOG_FILE}`] };
}

/** The requests of a node's agent for one resource, oldest first. A watch that has not ended is `open`. */
export function requestsOf(node, resource) {
  const records = readFileSync(LOG_FILE, 'utf8')
    .split('\n')
    .slice(0, -1)
    .map((line) => JSON.parse(line))
    .filter(({ sourceIPs, objectRef }) => sourceIPs.includes(node.ip) && objectRef?.resource === resource);
  return [...new Map(records.map((record) => [record.auditID, record])).values()].map((record) => ({
    verb: record.verb,
    name: record.objectRef.name,
    query: Object.fromEntries(new URLSearchParams(record.requestURI.split('?')[1])),
    open: record.stage === 'ResponseStarted',
  }));
}

/** The agents' Events, and not the API server's own. Found by UID, as `kubectl describe` finds them. */
export async function eventsOn(cluster, object) {
  const { namespace, uid } = (await cluster.api.get(object)).metadata;
  const selector = `involvedObject.uid=${uid},reportingComponent=poolport`;
  return cluster.api.list(`/api/v1/namespaces/${namespace ?? 'default'}/events?fieldSelector=${selector}`);
}

/** Waits for a Warning on the object that has this reason and mentions all of these. */
export async function expectWarning(cluster, object, reason, ...mentions) {
  const warnings = async () =>
    (await eventsOn(cluster, object)).map(({ type, reason, message }) => ({
      type,
      reason,
      message,
      missing: mentions.filter((text) => !message.includes(text)),
    }));
  await expect.poll(warnings).toContainEqual({ type: 'Warning', reason, message: expect.any(String), missing: [] });
}
