import type { Logger } from 'pino';
import type { Decision } from '../model/decisions.ts';
import { describeOwner, type Owner } from '../model/objects.ts';
import { formatPorts, portKey } from '../model/ports.ts';

interface Entry {
  decision: Decision;
  readonly since: Date;
  round: number;
}

/** Logs each port's change, and remembers when it was. */
export class PortHistory {
  readonly #log: Logger;
  readonly #records = new Map<number | string, Entry>();
  #round = 0;

  constructor(log: Logger) {
    this.#log = log;
  }

  update(decisions: readonly Decision[]): void {
    const round = ++this.#round;
    const since = new Date();
    for (const decision of decisions) {
      const record = this.#records.get(keyOf(decision));
      if (record !== undefined && unchanged(record.decision, decision)) {
        record.decision = decision;
        record.round = round;
      } else {
        this.#records.set(keyOf(decision), { decision, since, round });
        this.#tell(decision, decision.state, decision.reason);
      }
    }
    if (this.#records.size === decisions.length) return;
    for (const [key, record] of this.#records) {
      if (record.round === round) continue;
      this.#records.delete(key);
      this.#tell(record.decision, 'unclaimed', 'its owner no longer holds it');
    }
  }

  since(decision: Decision): Date | undefined {
    return this.#records.get(keyOf(decision))?.since;
  }

  #tell(decision: Decision, state: string, reason: string): void {
    const { hostIP, kind: claim, owner } = decision;
    this.#log.info(
      { port: formatPorts(decision), hostIP, state, claim, owner: describeOwner(owner), reason },
      'port changed',
    );
  }
}

function keyOf({ protocol, first, hostIP }: Decision): number | string {
  return hostIP === undefined ? portKey(protocol, first) : `${portKey(protocol, first)} ${hostIP}`;
}

function unchanged(a: Decision, b: Decision): boolean {
  return a === b || (a.state === b.state && a.last === b.last && sameOwner(a.owner, b.owner));
}

function sameOwner(a: Owner, b: Owner): boolean {
  return a === b || (a.uid === b.uid && describeOwner(a) === describeOwner(b));
}
