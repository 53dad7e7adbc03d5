import { mkdirSync, mkdtempSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';

const BEHAVIOURS = {
  work: ':',
  fail: 'echo "Error: this failure is on purpose" >&2; exit 1',
  crash: 'kill -KILL $$',
  hang: 'exec sleep 600',
  /** Holds each call until the behaviour changes, then lets it through. */
  wait: 'while grep -q while "$behaviour"; do sleep 0.02; done',
  /** The same, for conntrack's deletions only. */
  'wait to delete': '[ "$1" != -D ] || while grep -q while "$behaviour"; do sleep 0.02; done',
};

/**
 * Stands in front of a real program, to count its runs and to make it misbehave.
 * Pass `pathPrefix` to the agent; several programs can share one.
 */
export function shim(sandbox, program, pathPrefix = mkdtempSync(join(sandbox.dir, 'shims-'))) {
  const dir = join(pathPrefix, `${program}.d`);
  const [behaviourFile, callsFile] = [join(dir, 'behaviour'), join(dir, 'calls')];
  const real = execaSync('sh', ['-c', `command -v ${program}`]).stdout;
  const script = [
    '#!/bin/sh',
    `echo "$*" >> ${callsFile}`,
    `behaviour=${behaviourFile}`,
    '. "$behaviour"',
    `exec ${real} "$@"`,
  ];
  mkdirSync(dir);
  writeFileSync(callsFile, '');
  writeFileSync(join(pathPrefix, program), `${script.join('\n')}\n`, { mode: 0o755 });

  function behave(behaviour: keyof typeof BEHAVIOURS) {
    writeFileSync(`${behaviourFile}.draft`, BEHAVIOURS[behaviour]);
    renameSync(`${behaviourFile}.draft`, behaviourFile);
  }
  behave('work');
  return { pathPrefix, behave, calls: () => readFileSync(callsFile, 'utf8').split('\n').slice(0, -1) };
}
