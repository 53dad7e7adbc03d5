export const RESOURCES = [
  'services',
  'node',
  'pods',
  'policies',
  'endpointslices',
  'pool_nodes',
  'tier_nodes',
  'manifests',
] as const;
export type Resource = (typeof RESOURCES)[number];

/** What only forwarding needs, and a node that merely opens and closes ports never downloads. */
export interface Needs {
  /** The keys of the Services whose EndpointSlices are wanted. */
  readonly slicesOf: readonly string[] | 'all';
  /** The pool whose nodes are wanted. */
  readonly pool: string | undefined;
  /** Patterns of the other pools whose nodes are wanted. */
  readonly tierPools: readonly string[];
  readonly pods: boolean;
}

export interface SourceMonitor {
  listed(resource: Resource): void;
  failed(resource: Resource): void;
  healthy(resource: Resource): void;
}
