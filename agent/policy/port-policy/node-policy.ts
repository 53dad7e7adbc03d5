import type { Grant, Pass } from '../../model/decisions.ts';
import type { ObjectDiagnostic } from '../../model/diagnostics.ts';
import { MAX_PORT, PROTOCOLS } from '../../model/ports.ts';
import { cached } from '../../util/collections.ts';
import { some } from '../../util/text.ts';
import { EntryIndex } from './entry-index.ts';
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
  readonly entries: EntryIndex;
  readonly #permissions = new Map<string, Permission>();

  constructor(selecting: readonly ParsedPolicy[]) {
    this.selecting = selecting;
    this.names = selecting.map(({ name }) => name);
    this.problems = selecting.flatMap(({ problems }) => problems);
    this.refusal = `no entry of PortPolicy ${some(this.names)} allows it`;
    const all = selecting.flatMap(({ entries }) => entries);
    this.entries = new EntryIndex(all);
    const ownerless = all.filter(({ namespaces, names, ports }) => ports && !namespaces && !names);
    this.passes = PROTOCOLS.flatMap((protocol) => piecesOf({ protocol, first: 1, last: MAX_PORT }, ownerless)).map(
      ({ entries, ...ports }) => ({ ...ports, grants: this.permission(entries).grants }),
    );
  }

  /** The same entries give the same object, so that ports can share a limit in the kernel. */
  permission(entries: readonly Entry[]): Permission {
    return cached(this.#permissions, entries.map((entry) => this.entries.numberOf(entry)).join(), () => {
      const grants = entries.map(({ grant }) => grant);
      return {
        grants,
        reason: `PortPolicy ${some(grants.map(({ policy, entry }) => `${policy} allow[${entry}]`))} allows it`,
      };
    });
  }
}
