// For JSON and YAML whose shape is not known.

import type { BaseIssue } from 'valibot';
import { quote } from './text.ts';

export type Path = readonly (string | number)[];

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value at a path of keys, if it is there. */
export function at(value: unknown, ...path: string[]): unknown {
  return path.reduce((parent, key) => (isMapping(parent) ? parent[key] : undefined), value);
}

export function pathOfIssue(issue: BaseIssue<unknown>): Path {
  return (issue.path ?? []).map(({ key }) => (typeof key === 'number' ? key : String(key)));
}

/** Such as `.spec.ports[0]`. */
export function formatPath(path: Path): string {
  const format = (key: string): string => (/^\w{1,64}$/.test(key) ? `.${key}` : `[${quote(key)}]`);
  return path.map((step) => (typeof step === 'number' ? `[${step}]` : format(step))).join('');
}
