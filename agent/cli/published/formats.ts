import { familyOf } from '../../model/addresses.ts';
import { compareText } from '../../util/text.ts';
import { columns, json, paragraphs } from '../terminal.ts';
import type { PublishedEndpoint } from './endpoints.ts';

export interface Format {
  readonly output: 'table' | 'json' | 'haproxy';
  readonly backend: string;
}

/** The same endpoints always give the same text, so that nothing is reloaded without need. */
export function format(unsorted: readonly PublishedEndpoint[], { output, backend }: Format): string {
  const endpoints = unsorted.toSorted((a, b) => compareText(a.namespace, b.namespace) || compareText(a.pod, b.pod));
  switch (output) {
    case 'json':
      return json(endpoints);
    case 'haproxy':
      return paragraphs([
        '# Written by "poolport published". Edits are lost.',
        `backend ${backend}`,
        ...endpoints.filter(({ protocol }) => protocol === 'tcp').map(serverLine),
      ]);
    case 'table':
      return paragraphs(columns([['ADDRESS', 'POD', 'PORT', 'NODE'], ...endpoints.map(row)]));
  }
}

function serverLine(endpoint: PublishedEndpoint): string {
  // No Kubernetes name has a "_", so two pods never share a server name.
  const name = `${endpoint.namespace}_${endpoint.pod}`.replace(/[^\w.-]/g, '_');
  return `    server ${name} ${addressOf(endpoint)} check`;
}

function row(endpoint: PublishedEndpoint): string[] {
  const { namespace, pod, name, containerPort, protocol, node } = endpoint;
  return [addressOf(endpoint), `${namespace}/${pod}`, `${containerPort}/${protocol} ${name}`.trim(), node];
}

function addressOf({ hostIP, hostPort }: PublishedEndpoint): string {
  return familyOf(hostIP) === 6 ? `[${hostIP}]:${hostPort}` : `${hostIP}:${hostPort}`;
}
