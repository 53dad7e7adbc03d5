import { Fatal } from '../util/errors.ts';

/** For what touches a node's kernel or its agent. All else only talks to the API server, and runs anywhere. */
export function requireLinux(what: string, instead: string): void {
  if (process.platform !== 'linux')
    throw new Fatal(`${what} needs Linux, and this is ${process.platform}; ${instead}`, 2);
}
