import type { Claim } from './decisions.ts';

/** What each kind of claim is called in a table's column, and in a sentence. */
export const CLAIM_NAMES: Readonly<Record<Claim['kind'], { readonly short: string; readonly noun: string }>> = {
  nodePort: { short: 'NodePort', noun: 'NodePort' },
  healthCheck: { short: 'health check', noun: 'health-check port' },
  hostPort: { short: 'hostPort', noun: 'hostPort' },
  published: { short: 'published', noun: 'published port' },
  requested: { short: 'requested', noun: 'requested port' },
  external: { short: 'external IP', noun: "external IP's port" },
  range: { short: 'range', noun: 'range' },
};
