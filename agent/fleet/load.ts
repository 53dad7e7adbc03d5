// Fills an inventory from files or from the API server.
import type { V1APIGroup } from '@kubernetes/client-node';
import * as v from 'valibot';
import { ApiClient, hasStatus, type Query } from '../cluster/api/client.ts';
import { describeFailure, locate } from '../cluster/api/locate.ts';
import { KIND_NAMES, KINDS, type KindName, type ObjectOf, pathOf } from '../cluster/kinds.ts';
import { ManifestError } from '../cluster/manifests/errors.ts';
import { listManifests, readBytes } from '../cluster/manifests/files.ts';
import { describeIssue, handle, handleKinds, readManifest } from '../cluster/manifests/reader.ts';
import type { ApiLocation } from '../model/settings.ts';
import { Fatal } from '../util/errors.ts';
import { printable } from '../util/text.ts';
import { warning } from './diagnostics.ts';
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
    ...handleKinds((name, object) => inventory.add(name, object)),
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
  const leftOut = (cause: string): unknown => inventory.unread.push(warning('unread', undefined, cause));
  const failed = (plural: string, error: unknown): void => {
    const required = plural === KINDS.nodes.plural || plural === KINDS.services.plural;
    if (required || !hasStatus(error, 403, 404)) throw new Fatal(describeFailure(error, client, plural));
    if (hasStatus(error, 403)) leftOut(`${plural} are left out, since you may not list them`);
  };
  const list = async <Name extends KindName>(name: Name, query?: Query): Promise<void> => {
    try {
      for await (const { items } of client.pages<ObjectOf<Name>>(pathOf(KINDS[name]), { query }))
        for (const object of items) inventory.add(name, object);
    } catch (error) {
      failed(KINDS[name].plural, error);
    }
  };
  const listForeign = async <T>(
    group: string,
    plural: string,
    schema: v.GenericSchema<unknown, T>,
    take: (object: T) => void,
  ): Promise<void> => {
    try {
      const { preferredVersion } = await client.json<V1APIGroup>(`/apis/${group}`);
      for await (const { items } of client.pages(`/apis/${preferredVersion?.groupVersion}/${plural}`, {})) {
        for (const result of items.map((object) => v.safeParse(schema, object, { abortEarly: true }))) {
          if (result.success) take(result.output);
          else leftOut(`one of the ${plural} is left out, since its ${describeIssue(result.issues[0])}`);
        }
      }
    } catch (error) {
      failed(plural, error);
    }
  };

  await list('nodes');
  const onNode = onlyNode && inventory.nodes.has(onlyNode) ? { fieldSelector: `spec.nodeName=${onlyNode}` } : {};
  await Promise.all([
    ...KIND_NAMES.filter((name) => name !== 'nodes').map((name) => list(name, name === 'pods' ? onNode : {})),
    listForeign('gateway.networking.k8s.io', 'gateways', GatewaySchema, (gateway) => inventory.addGateway(gateway)),
    listForeign('apps.openyurt.io', 'nodepools', NodePoolSchema, (pool) => inventory.addNodePool(pool)),
  ]);
  return inventory;
}
