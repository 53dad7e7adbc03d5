// The names of the Nodes in some pools, from their metadata alone.
import type { V1Node } from '@kubernetes/client-node';
import type { PoolNodes } from '../../model/objects.ts';
import { LABEL_NAME, matchesPatterns, parsePatterns } from '../../model/patterns.ts';
import type { Resource } from '../../model/resources.ts';
import { groupBy } from '../../util/collections.ts';
import { sameData } from '../../util/same-data.ts';
import { compareText } from '../../util/text.ts';
import { KINDS } from '../kinds.ts';
import type { Watch, Watches } from './watches.ts';

/** Keeps a URL within what proxies accept. */
const MAX_NAMES_LENGTH = 6000;

interface Member {
  readonly pool: string;
  readonly name: string;
}

export interface PoolWatchOptions {
  readonly resource: Resource;
  readonly label: string;
  /** Gets the pools that have Nodes, in order, whenever that may have changed. */
  publish(pools: PoolNodes[], patterns: readonly string[]): void;
  settled(): void;
}

export class PoolWatch {
  readonly #watches: Watches;
  readonly #options: PoolWatchOptions;
  #patterns: readonly string[] | undefined;
  #watch: Watch | undefined;

  constructor(watches: Watches, options: PoolWatchOptions) {
    this.#watches = watches;
    this.#options = options;
  }

  get isListing(): boolean {
    return this.#watch?.read === 'not_yet';
  }

  need(patterns: readonly string[]): void {
    if (sameData(patterns, this.#patterns)) return;
    this.#patterns = patterns;
    if (this.#watch) this.#watches.stop(this.#watch);
    this.#watch = patterns.length > 0 ? this.#start(patterns) : undefined;
    if (patterns.length === 0) this.#options.publish([], patterns);
  }

  #start(patterns: readonly string[]): Watch {
    const { resource, label, settled } = this.#options;
    const parsed = parsePatterns(patterns);
    const others = new Set<string>();
    let members = new Map<string, Member>();
    const publish = (): void => {
      const pools = [...groupBy(members.values(), ({ pool }) => pool)].sort(([a], [b]) => compareText(a, b));
      this.#options.publish(
        pools.map(([pool, nodes]) => ({ pool, names: nodes.map(({ name }) => name).sort() })),
        patterns,
      );
    };
    return this.#watches.start<V1Node, Member>({
      kind: KINDS.nodes,
      resource,
      settled,
      metadataOnly: true,
      query: () => ({ labelSelector: selectorFor(label, patterns, others) }),
      slim: ({ metadata }) => {
        const pool = metadata?.labels?.[label];
        if (pool && matchesPatterns(parsed, pool)) return { pool, name: metadata?.name ?? '' };
        if (pool) others.add(pool);
        return undefined;
      },
      replace: (all) => {
        members = new Map(all);
        publish();
      },
      set: (key, member) => {
        if (sameData(members.get(key), member)) return;
        if (member === undefined) members.delete(key);
        else members.set(key, member);
        publish();
      },
    });
  }
}

/** A selector has no wildcards. With one, the first list takes every pool, and later requests leave out `others`. */
export function selectorFor(label: string, patterns: readonly string[], others: Iterable<string>): string {
  // The API server would refuse the whole selector for one name that no label can have.
  const named = patterns.filter((pattern) => LABEL_NAME.test(pattern)).join();
  if (!patterns.some((pattern) => pattern.includes('*')) && named.length <= MAX_NAMES_LENGTH) {
    return `${label} in (${named})`;
  }
  const excluded = `${[...others]},`.slice(0, MAX_NAMES_LENGTH).replace(/,[^,]*$/, '');
  return excluded === '' ? label : `${label},${label} notin (${excluded})`;
}
