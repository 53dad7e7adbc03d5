import type { Logger } from 'pino';
import type { Decision } from '../model/decisions.ts';
import { describeOwner } from '../model/objects.ts';
import { formatPorts, portKey } from '../model/ports.ts';

/** Logs each port's change, and remembers when it was. */
export class PortHistory {
  readonly #log: Logger;
  readonly #ports = new Map<number | string, { decision: Decision; readonly since: Date }>();

  constructor(log: Logger) {
    this.#log = log;
  }

  update(decisions: readonly Decision[]): void {
    const since = new Date();
    for (const decision of decisions) {
      const known = this.#ports.get(keyOf(decision));
      if (known !== undefined && unchanged(known.decision, decision)) known.decision = decision;
      else {
        this.#ports.set(keyOf(decision), { decision, since });
        this.#logChange(decision, decision.state, decision.reason);
      }
    }
    if (this.#ports.size === decisions.length) return;
    const current = new Set(decisions);
    for (const [key, { decision }] of this.#ports) {
      if (current.has(decision)) continue;
      this.#ports.delete(key);
      this.#logChange(decision, 'unclaimed', 'its owner no longer holds it');
    }
  }

  since(decision: Decision): Date {
    return this.#ports.get(keyOf(decision))?.since ?? new Date();
  }

  #logChange(decision: Decision, state: string, reason: string): void {
    const [port, owner] = [formatPorts(decision), describeOwner(decision.owner)];
    this.#log.info({ port, hostIP: decision.hostIP, state, claim: decision.kind, owner, reason }, 'port changed');
  }
}

function keyOf({ protocol, first, hostIP }: Decision): number | string {
  return hostIP === undefined ? portKey(protocol, first) : `${portKey(protocol, first)} ${hostIP}`;
}

function unchanged(a: Decision, b: Decision): boolean {
  if (a.state !== b.state || a.last !== b.last) return false;
  return a.owner === b.owner || (a.owner.uid === b.owner.uid && describeOwner(a.owner) === describeOwner(b.owner));
}
