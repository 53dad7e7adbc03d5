import type { Owner } from './objects.ts';

/** What is wrong with an annotation's value. An error voids something; a warning changes nothing. */
export interface Flaw {
  readonly severity: 'error' | 'warning';
  readonly cause: string;
  readonly fix: string;
}

export interface Parsed<T> {
  readonly value: T;
  readonly flaws: readonly Flaw[];
}

export interface Problem extends Flaw {
  readonly owner: Owner;
  readonly annotation: string;
}

const MAX_FLAWS = 10;

/** Collects the first few flaws of a value, so that 256 KiB of nonsense cannot flood logs or Events. */
export class Flaws {
  readonly list: Flaw[] = [];

  error(cause: string, fix: string): void {
    this.#add({ severity: 'error', cause, fix });
  }

  warning(cause: string, fix: string): void {
    this.#add({ severity: 'warning', cause, fix });
  }

  #add(flaw: Flaw): void {
    if (this.list.length >= MAX_FLAWS) return;
    if (!this.list.some(({ cause }) => cause === flaw.cause)) this.list.push(flaw);
  }
}

export function describeProblem({ annotation, cause, fix }: Problem): string {
  return `${annotation}: ${cause}; ${fix}`;
}

export function describePool(pool: string | undefined): string {
  return pool === undefined ? 'on nodes in no pool' : `in pool ${pool}`;
}
