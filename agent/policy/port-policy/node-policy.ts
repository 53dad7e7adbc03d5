import type { Grant, Pass } from '../../model/decisions.ts';
import type { ObjectDiagnostic } from '../../model/diagnostics.ts';
import type { Named } from '../../model/objects.ts';
import { matchesPatterns } from '../../model/patterns.ts';
import { MAX_PORT, PROTOCOLS } from '../../model/ports.ts';
import { cached } from '../../util/collections.ts';
import { some } from '../../util/text.ts';
import type { Entry, ParsedPolicy } from './parse.ts';
import { piecesOf } from './pieces.ts';

interface Permission {
  readonly grants: readonly Grant[];
  readonly reason: string;
}

/** The policies that select one node, added up. */
export class NodePolicy {
  readonly selecting: readonly ParsedPolicy[];
  readonly names: readonly string[];
  readonly problems: readonly ObjectDiagnostic[];
  readonly passes: readonly Pass[];
  /** The reason of a claim that no entry allows. */
  readonly refusal: string;
  readonly #numbers: ReadonlyMap<Entry, number>;
  readonly #entries: readonly Entry[];
  readonly #byNamespace = new Map<string, readonly Entry[]>();
  readonly #permissions = new Map<string, Permission>();

  constructor(selecting: readonly ParsedPolicy[]) {
    this.selecting = selecting;
    this.names = selecting.map(({ name }) => name);
    this.problems = selecting.flatMap(({ problems }) => problems);
    this.refusal = `no entry of PortPolicy ${some(this.names)} allows it`;
    this.#entries = selecting.flatMap(({ entries }) => entries);
    this.#numbers = new Map(this.#entries.map((entry, number) => [entry, number]));
    const ownerless = this.#entries.filter(({ namespaces, names, ports }) => ports && !namespaces && !names);
    this.passes = PROTOCOLS.flatMap((protocol) => piecesOf({ protocol, first: 1, last: MAX_PORT }, ownerless)).map(
      ({ entries, ...ports }) => ({ ...ports, grants: this.permission(entries).grants }),
    );
  }

  entriesFor({ namespace, name }: Named): readonly Entry[] {
    if (this.#entries.length === 0) return this.#entries;
    const inNamespace = cached(this.#byNamespace, namespace, () =>
      this.#entries.filter(({ namespaces }) => namespaces === undefined || matchesPatterns(namespaces, namespace)),
    );
    return inNamespace.filter(({ names }) => names === undefined || matchesPatterns(names, name));
  }

  /** The same entries give the same object, so that ports can share a limit in the kernel. */
  permission(entries: readonly Entry[]): Permission {
    return cached(this.#permissions, entries.map((entry) => this.#numbers.get(entry)).join(), () => {
      const grants = entries.map(({ grant }) => grant);
      return {
        grants,
        reason: `PortPolicy ${some(grants.map(({ policy, entry }) => `${policy} allow[${entry}]`))} allows it`,
      };
    });
  }
}
