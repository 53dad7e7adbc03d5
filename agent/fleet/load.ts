// Fills an inventory from files or from the API server.
import type { V1APIGroup, V1EndpointSlice, V1Node, V1Pod, V1Service } from '@kubernetes/client-node';
import * as v from 'valibot';
import { ApiClient, hasStatus, type Query } from '../cluster/api/client.ts';
import { describeFailure, locate } from '../cluster/api/locate.ts';
import { ManifestError } from '../cluster/manifests/errors.ts';
import { listManifests, readBytes } from '../cluster/manifests/files.ts';
import { describeIssue, handle, readManifest } from '../cluster/manifests/reader.ts';
import { NodeSchema, PodSchema, ServiceSchema, SliceSchema } from '../cluster/manifests/schemas.ts';
import type { ApiLocation } from '../model/settings.ts';
import { Fatal } from '../util/errors.ts';
import { printable } from '../util/text.ts';
import { Inventory } from './inventory.ts';
import { GatewaySchema, NodePoolSchema, WORKLOADS, WorkloadSchema } from './schemas.ts';

export interface InputOptions extends ApiLocation {
  readonly filename?: readonly string[];
}

/** With `onlyNode`, the cluster is asked for that node's pods alone. */
export function load(options: InputOptions, onlyNode?: string): Promise<Inventory> {
  return options.filename ? fromFiles(options.filename) : fromCluster(options, onlyNode);
}

async function fromFiles(paths: readonly string[]): Promise<Inventory> {
  const inventory = new Inventory();
  const handlers = [
    handle('Service', ServiceSchema, (service) => inventory.addService(service)),
    handle('Pod', PodSchema, (pod) => inventory.addPod(pod)),
    handle('Node', NodeSchema, (node) => inventory.addNode(node)),
    handle('discovery.k8s.io/EndpointSlice', SliceSchema, (slice) => inventory.addSlice(slice)),
    handle('gateway.networking.k8s.io/Gateway', GatewaySchema, (gateway) => inventory.addGateway(gateway)),
    handle('apps.openyurt.io/NodePool', NodePoolSchema, (pool) => inventory.addNodePool(pool)),
    ...WORKLOADS.map((kind) => handle(kind, WorkloadSchema, (workload) => inventory.addWorkload(workload))),
  ];
  try {
    for (const path of paths) {
      let filled = false;
      for await (const [file, bytes] of contentsOf(path)) filled = readManifest(file, bytes, handlers) || filled;
      // When `helm template` fails in a pipe, an empty plan must not pass CI.
      if (!filled) throw new ManifestError(path === '-' ? 'stdin' : path, 'it holds no manifest; check what fills it');
    }
  } catch (error) {
    throw error instanceof ManifestError ? new Fatal(printable(error.message), 2) : error;
  }
  return inventory;
}

async function* contentsOf(path: string): AsyncGenerator<[file: string, bytes: Buffer]> {
  if (path === '-') yield ['stdin', await readBytes('stdin', process.stdin)];
  else for (const file of (await listManifests(path)).files.keys()) yield [file, await readBytes(file)];
}

async function fromCluster(options: ApiLocation, onlyNode: string | undefined): Promise<Inventory> {
  const client = await ApiClient.connect(locate(options, ', or read files with -f'));
  const inventory = new Inventory();
  const each = async <T>(path: string, take: (object: T) => void, query?: Query): Promise<void> => {
    for await (const { items } of client.pages<T>(path, { query })) for (const object of items) take(object);
  };
  const custom = async <T>(
    group: string,
    plural: string,
    schema: v.GenericSchema<unknown, T>,
    take: (object: T) => void,
  ) => {
    const { preferredVersion } = await client.json<V1APIGroup>(`/apis/${group}`);
    await each(`/apis/${preferredVersion?.groupVersion}/${plural}`, (object) => {
      const result = v.safeParse(schema, object, { abortEarly: true });
      if (result.success) take(result.output);
      else inventory.gaps.push(`one of the ${plural} is left out, since its ${describeIssue(result.issues[0])}`);
    });
  };
  const required = (resource: string, reading: Promise<void>): Promise<void> =>
    reading.catch((error) => {
      throw new Fatal(describeFailure(error, client, resource));
    });
  const optional = (resource: string, reading: Promise<void>): Promise<void> =>
    required(
      resource,
      reading.catch((error) => {
        if (hasStatus(error, 403)) inventory.gaps.push(`${resource} are left out, since you may not list them`);
        else if (!hasStatus(error, 404)) throw error;
      }),
    );

  await required(
    'nodes',
    each<V1Node>('/api/v1/nodes', (node) => inventory.addNode(node)),
  );
  const pods = { fieldSelector: onlyNode && inventory.nodes.has(onlyNode) ? `spec.nodeName=${onlyNode}` : undefined };
  await Promise.all([
    required(
      'services',
      each<V1Service>('/api/v1/services', (service) => inventory.addService(service)),
    ),
    optional(
      'pods',
      each<V1Pod>('/api/v1/pods', (pod) => inventory.addPod(pod), pods),
    ),
    optional(
      'endpointslices',
      each<V1EndpointSlice>('/apis/discovery.k8s.io/v1/endpointslices', (slice) => inventory.addSlice(slice)),
    ),
    optional(
      'gateways',
      custom('gateway.networking.k8s.io', 'gateways', GatewaySchema, (gateway) => inventory.addGateway(gateway)),
    ),
    optional(
      'nodepools',
      custom('apps.openyurt.io', 'nodepools', NodePoolSchema, (pool) => inventory.addNodePool(pool)),
    ),
  ]);
  return inventory;
}
