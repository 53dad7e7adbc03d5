// What takes the whole cluster to see, so that no agent reports it.

import { describeDiagnostic } from '../model/diagnostics.ts';
import { ANNOTATIONS } from '../model/objects.ts';
import { formatPorts, onePort } from '../model/ports.ts';
import { closest, didYouMean } from '../util/spelling.ts';
import { quote, some } from '../util/text.ts';
import type { Findings } from './findings.ts';
import type { Forecast } from './forecast.ts';
import { nodePortsOf } from './gateways.ts';
import type { Described, Inventory } from './inventory.ts';
import { POOL_NAME } from './sites.ts';

const KEYS: readonly string[] = Object.values(ANNOTATIONS);
const POD_KEYS: readonly string[] = [ANNOTATIONS.publish, ANNOTATIONS.published];
const SERVICE_KEYS = KEYS.filter((key) => !POD_KEYS.includes(key));

export function checkPoolNames(forecast: Forecast, known: ReadonlySet<string>, findings: Findings): void {
  const lowerCase = new Set([...known].map((pool) => pool.toLowerCase()));
  const otherwise = known.size > 0 ? `the pools are ${some([...known].sort(), 5)}` : `no node has the pool label`;
  for (const { service, listen } of forecast.services) {
    // The policy itself points out a name that is malformed, or differs only by case.
    const unknown = [...(listen?.keys() ?? [])].filter(
      (name) => POOL_NAME.test(name) && !lowerCase.has(name.toLowerCase()),
    );
    for (const name of unknown.slice(0, 10)) {
      const message = `${ANNOTATIONS.listen}: there is no pool ${quote(name)}; ${didYouMean(name, known, otherwise)}`;
      findings.add('warning', 'unknown_pool', forecast.labelOf(service), message);
    }
  }
}

export function checkServices({ services }: Inventory, findings: Findings): void {
  const holders = new Map<number, string>();
  for (const listed of services.values()) {
    const { label, service, type, annotations } = listed;
    checkKeys(listed, POD_KEYS, "the pod's template", findings);
    // On a ClusterIP Service this key is OpenYurt's own, and works without poolport.
    const idle = annotations.filter((key) => SERVICE_KEYS.includes(key) && key !== ANNOTATIONS.topologyKeys);
    for (const key of service === undefined ? idle : []) {
      const message = `${key} does nothing on a Service of type ${type}; set the type to NodePort, or remove it`;
      findings.add('warning', 'no_node_ports', label, message);
    }
    for (const port of nodePortsOf(service)) {
      const holder = holders.get(port);
      if (holder === undefined) holders.set(port, label);
      else {
        const message = `${holder} holds NodePort ${port}, and the API server gives it to one Service only, whatever the pools; leave nodePort out and ask for the port with ${ANNOTATIONS.ports}`;
        findings.add('error', 'node_port_taken', label, message);
      }
    }
  }
}

export function checkPods({ pods, workloads, nodes }: Inventory, findings: Findings): void {
  for (const workload of workloads.values()) {
    checkKeys(workload, SERVICE_KEYS, 'the Service', findings);
    checkKeys(workload, POD_KEYS, 'spec.template.metadata.annotations', findings);
  }
  for (const listed of pods.values()) {
    const { label, node, claims } = listed;
    checkKeys(listed, SERVICE_KEYS, 'the Service', findings);
    for (const problem of claims.problems)
      findings.add(problem.severity, 'annotation', label, describeDiagnostic(problem));
    const hostPorts = claims.pod.hostNetwork ? [] : claims.pod.ports.filter(({ hostPort }) => hostPort);
    for (const { hostPort } of claims.publish.length > 0 ? hostPorts : []) {
      const message = `hostPort ${hostPort} is left on a published pod, so the scheduler still puts only one replica on a node; remove the hostPort`;
      findings.add('warning', 'leftover_host_port', label, message);
    }
    const wants = [
      ...hostPorts.map(({ protocol, hostPort = 0 }) => `hostPort ${formatPorts(onePort(protocol, hostPort))}`),
      ...claims.publish.map(({ protocol, containerPort }) => `a published port for ${containerPort}/${protocol}`),
    ];
    if (wants.length > 0 && !nodes.has(node ?? '')) {
      findings.add(
        'note',
        'unplaced',
        label,
        `claims ${some(wants)} on whichever node runs it, so the table leaves it out`,
      );
    }
  }
}

function checkKeys(
  { label, annotations }: Described,
  misplaced: readonly string[],
  home: string,
  findings: Findings,
): void {
  for (const key of annotations) {
    if (misplaced.includes(key)) {
      findings.add('warning', 'misplaced_annotation', label, `${key} does nothing here; move it to ${home}`);
    } else if (!KEYS.includes(key) && (closest(key, KEYS) || key.startsWith('poolport.dev/'))) {
      const message = `${quote(key)} is no annotation of poolport's; ${didYouMean(key, KEYS, 'remove it')}`;
      findings.add('warning', 'unknown_annotation', label, message);
    }
  }
}
