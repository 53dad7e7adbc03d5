// How few watches select the EndpointSlices of some Services. A selector can list names, but not namespaces.
import type { Needs } from '../../model/resources.ts';
import { groupBy } from '../../util/collections.ts';

/** Keeps a URL within what proxies accept. */
const NAMES_PER_WATCH = 50;
/** With the other watches, this stays within the server's limit on HTTP/2 streams, and under 45 renewals an hour. */
const MAX_WATCHES = 24;

/** What one watch selects. */
export interface SliceGroup {
  /** Missing for all. */
  readonly namespace?: string;
  /** Of Services. Missing for all. */
  readonly names?: ReadonlySet<string>;
  readonly labelSelector: string;
}

const EVERYTHING: SliceGroup = { labelSelector: '!service.kubernetes.io/headless' };

const namespaceIn = (key: string): string => key.slice(0, key.indexOf('/'));
const nameIn = (key: string): string => key.slice(key.indexOf('/') + 1);

/** The narrowest choice that fits: names within each namespace, the same names in any namespace, or everything. */
export function groupsFor(wanted: Needs['slicesOf'], running: readonly SliceGroup[]): readonly SliceGroup[] {
  if (wanted === 'all') return [EVERYTHING];
  const exact = [...groupBy(wanted, namespaceIn)].flatMap(([namespace, keys]) => split(keys, running, namespace));
  if (exact.length <= MAX_WATCHES) return exact;
  const byName = split(wanted, running);
  return byName.length <= MAX_WATCHES ? byName : [EVERYTHING];
}

export function covers({ namespace, names }: SliceGroup, service: string): boolean {
  return (namespace === undefined || namespace === namespaceIn(service)) && (names?.has(nameIn(service)) ?? true);
}

/** Full groups stay as they are, so that one more Service does not make the others list again. */
function split(services: readonly string[], running: readonly SliceGroup[], namespace?: string): SliceGroup[] {
  const left = new Set(services.map(nameIn));
  const groups: SliceGroup[] = [];
  for (const group of running) {
    const names = [...(group.names ?? [])];
    if (group.namespace !== namespace || names.length < NAMES_PER_WATCH) continue;
    if (!names.every((name) => left.has(name))) continue;
    for (const name of names) left.delete(name);
    groups.push(group);
  }
  for (const rest = [...left].sort(); rest.length > 0; ) {
    const names = rest.splice(0, NAMES_PER_WATCH);
    groups.push({ namespace, names: new Set(names), labelSelector: `kubernetes.io/service-name in (${names})` });
  }
  return groups;
}
