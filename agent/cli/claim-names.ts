import type { Claim } from '../model/decisions.ts';

/** Short enough for a table's column. */
export const CLAIM_NAMES: Readonly<Record<Claim['kind'], string>> = {
  nodePort: 'NodePort',
  healthCheck: 'health check',
  hostPort: 'hostPort',
  published: 'published',
  requested: 'requested',
  range: 'range',
};
