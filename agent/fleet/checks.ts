// Problems that take the whole cluster to see, so that no agent reports them.
import type { Diagnostic } from '../model/diagnostics.ts';
import { ANNOTATIONS, describeOwner, type ObjectRef } from '../model/objects.ts';
import { podClaims, type ServiceClaims } from '../policy/claims.ts';
import { closest, didYouMean } from '../util/spelling.ts';
import { quote, some } from '../util/text.ts';
import { error, note, warning } from './diagnostics.ts';
import { nodePortsOf } from './gateways.ts';
import type { Inventory, Listed } from './inventory.ts';
import { POOL_NAME, type Relabel } from './nodes.ts';

const KEYS: readonly string[] = Object.values(ANNOTATIONS);
const POD_KEYS: readonly string[] = [ANNOTATIONS.publish, ANNOTATIONS.published];
const SERVICE_KEYS = KEYS.filter((key) => !POD_KEYS.includes(key));

export function* checkPoolNames(
  services: readonly ServiceClaims[],
  existing: ReadonlySet<string>,
  relabels: readonly Relabel[],
): Generator<Diagnostic> {
  const known = new Set(existing);
  for (const { node, pool } of relabels) {
    if (pool === undefined || known.has(pool)) continue;
    if (!services.some(({ listen }) => listen?.has(pool))) {
      const fix = didYouMean(pool, known, 'no listen rule names it either');
      const object = { kind: 'Node', namespace: '', name: node, uid: '' };
      yield warning('unknown_pool', object, `there is no pool ${quote(pool)} yet`, fix);
    }
    known.add(pool);
  }
  const lowerCase = new Set([...known].map((pool) => pool.toLowerCase()));
  const otherwise = known.size > 0 ? `the pools are ${some([...known].sort(), 5)}` : 'no node has the pool label';
  for (const { service, listen } of services) {
    // The policy itself points out a name that is malformed, or differs only by case.
    const unknown = [...(listen?.keys() ?? [])].filter(
      (name) => POOL_NAME.test(name) && !lowerCase.has(name.toLowerCase()),
    );
    for (const name of unknown.slice(0, 10)) {
      const cause = `${ANNOTATIONS.listen}: there is no pool ${quote(name)}`;
      yield warning('unknown_pool', service, cause, didYouMean(name, known, otherwise));
    }
  }
}

export function* checkSelectors(services: readonly ServiceClaims[], { nodes }: Inventory): Generator<Diagnostic> {
  for (const { service, selector } of services) {
    if (nodes.size > 0 || selector === 'malformed' || selector.length === 0) continue;
    const cause = `${ANNOTATIONS.nodeSelector} is judged by pool labels alone, since the input has no Nodes`;
    yield note('no_nodes', service, cause, 'add the output of "kubectl get nodes -o yaml"');
  }
}

export function* checkServices({ services }: Inventory): Generator<Diagnostic> {
  const holders = new Map<number, ObjectRef>();
  for (const listed of services.values()) {
    const { ref, service, type, annotations } = listed;
    yield* checkKeys(listed, POD_KEYS, "the pod's template");
    // On a ClusterIP Service this key is OpenYurt's own, and works without poolport.
    const idle = annotations.filter((key) => SERVICE_KEYS.includes(key) && key !== ANNOTATIONS.topologyKeys);
    for (const key of service === undefined ? idle : []) {
      const cause = `${key} does nothing on a Service of type ${type}`;
      yield warning('no_node_ports', ref, cause, 'set the type to NodePort, or remove it');
    }
    for (const port of nodePortsOf(service)) {
      const holder = holders.get(port);
      if (holder === undefined) holders.set(port, ref);
      else {
        const cause = `${describeOwner(holder)} holds NodePort ${port}, and the API server gives it to one Service only, whatever the pools`;
        yield error('node_port_taken', ref, cause, `leave nodePort out and ask for the port with ${ANNOTATIONS.ports}`);
      }
    }
  }
}

export function* checkPods({ pods, workloads, nodes }: Inventory): Generator<Diagnostic> {
  for (const workload of workloads.values()) {
    yield* checkKeys(workload, SERVICE_KEYS, 'the Service');
    yield* checkKeys(workload, POD_KEYS, 'spec.template.metadata.annotations');
  }
  for (const listed of pods.values()) {
    const { ref, node, pod } = listed;
    const { publish, problems } = podClaims(pod);
    yield* checkKeys(listed, SERVICE_KEYS, 'the Service');
    yield* problems;
    const hostPorts = pod.hostNetwork ? [] : pod.ports.filter(({ hostPort }) => hostPort);
    for (const { hostPort } of publish.length > 0 ? hostPorts : []) {
      const cause = `hostPort ${hostPort} is left on a published pod, so the scheduler still puts only one replica on a node`;
      yield warning('leftover_host_port', ref, cause, 'remove the hostPort');
    }
    const wants = [
      ...hostPorts.map(({ protocol, hostPort }) => `hostPort ${hostPort}/${protocol}`),
      ...publish.map(({ protocol, containerPort }) => `a published port for ${containerPort}/${protocol}`),
    ];
    if (wants.length > 0 && !nodes.has(node ?? ''))
      yield note('unplaced', ref, `claims ${some(wants)} on whichever node runs it, so the table leaves it out`);
  }
}

function* checkKeys({ ref, annotations }: Listed, misplaced: readonly string[], home: string): Generator<Diagnostic> {
  for (const key of annotations) {
    if (misplaced.includes(key)) {
      yield warning('misplaced_annotation', ref, `${key} does nothing here`, `move it to ${home}`);
    } else if (!KEYS.includes(key) && (closest(key, KEYS) || key.startsWith('poolport.dev/'))) {
      const cause = `${quote(key)} is no annotation of poolport's`;
      yield warning('unknown_annotation', ref, cause, didYouMean(key, KEYS, 'remove it'));
    }
  }
}
