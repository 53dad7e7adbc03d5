import { describePool } from '../model/diagnostics.ts';
import { compareText } from '../util/text.ts';

export const SEVERITIES = ['error', 'warning', 'note'] as const;
export type Severity = (typeof SEVERITIES)[number];

/** One entry of `findings` in `plan -o json`. */
export interface Finding {
  readonly severity: Severity;
  readonly code: string;
  readonly object: string | null;
  readonly message: string;
  /** Where it holds, with null for the nodes in no pool. Empty when that does not depend on the pool. */
  readonly pools: readonly (string | null)[];
}

/** Says each thing once, however many nodes and pools it holds for. */
export class Findings {
  readonly #byKey = new Map<string, Omit<Finding, 'pools'> & { pools: Set<string | null> }>();

  add(severity: Severity, code: string, object: string | null, message: string): void {
    this.#byKey.set(`${object} ${message}`, { severity, code, object, message, pools: new Set() });
  }

  /** The message that is kept names the first pool. */
  addIn(pool: string | undefined, severity: Severity, code: string, object: string | null, message: string): void {
    const key = `${object} ${message.replace(describePool(pool), '')}`;
    const finding = this.#byKey.get(key) ?? { severity, code, object, message, pools: new Set() };
    this.#byKey.set(key, finding);
    finding.pools.add(pool ?? null);
  }

  list(): Finding[] {
    return [...this.#byKey.values()]
      .map((finding) => ({ ...finding, pools: [...finding.pools] }))
      .sort(
        (a, b) =>
          SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) ||
          compareText(a.object ?? '', b.object ?? '') ||
          compareText(a.message, b.message),
      );
  }
}
