// Which tracked flows contradict today's decisions, and the fewest filters that match those and no others. No I/O.
import type { Decision, DecisionLookup, Forwarded } from '../policy/decisions.ts';
import { describeOwner, type Owner } from '../policy/objects.ts';
import { contains, type Ports, portKey } from '../policy/ports.ts';
import type { Flow, FlowFilter } from './conntrack.ts';

/**
 * Ports on which something changed. Flows anywhere else are never touched. A decision `arrived` or was
 * `withdrawn`; a closed port was `taken` by another owner, or `released` when enforcing stopped; or an
 * `external` address closed or opened.
 */
export type Suspect = { readonly ports: Ports } & (
  | { readonly cause: 'arrived' | 'taken' | 'released' }
  | { readonly cause: 'withdrawn'; readonly owner: Owner; readonly podAddresses?: readonly string[] }
  | { readonly cause: 'external'; readonly address: string }
);

/** The node as it is now. */
export interface FlowJudge {
  readonly decisionOn: DecisionLookup;
  isLocal(address: string): boolean;
  /** The flow goes to a closed external address, from outside. */
  isShutOut(flow: Flow): boolean;
  /** The decision applies on the address that the flow goes to. */
  captures(decision: Forwarded, flow: Flow): boolean;
  isBackend(decision: Forwarded, flow: Flow): boolean;
}

/** `cut` flows are already stopped by a rule, so deleting them is only housekeeping. */
type Verdict = 'keep' | 'stale' | 'cut';

export function judge(flow: Flow, suspect: Suspect, now: FlowJudge): Verdict {
  const local = now.isLocal(flow.address);
  if (suspect.cause === 'external') {
    if (flow.address !== suspect.address) return 'keep';
    if (now.isShutOut(flow)) return whenClosed(flow);
    return local && wasRefused(flow) ? 'stale' : 'keep';
  }
  if (!local) return 'keep';
  if (suspect.cause === 'released' && wasRefused(flow)) return 'stale';
  const decision = now.decisionOn(flow.protocol, flow.port);
  if (decision?.state === 'closed') return whenClosed(flow);
  const served = decision !== undefined && (decision.state === 'open' || now.captures(decision, flow));
  if (!flow.dnat)
    return served && wasRefused(flow) && !(decision.state === 'forwarded' && now.isBackend(decision, flow))
      ? 'stale'
      : 'keep';
  if (decision?.state === 'forwarded' && now.isBackend(decision, flow)) return 'keep';
  return isMisdirected(flow, suspect, decision, served) ? 'stale' : 'keep';
}

/** The flow has been translated, to something that is no backend of ours. */
function isMisdirected(flow: Flow, suspect: Suspect, decision: Decision | undefined, served: boolean): boolean {
  switch (suspect.cause) {
    case 'taken':
      return true;
    case 'withdrawn':
      // Pod ports come last, so other flows on their number are kube-proxy's or Docker's.
      if (suspect.podAddresses) return decision?.state !== 'open' && suspect.podAddresses.includes(flow.backend);
      if (decision && describeOwner(decision.owner) === describeOwner(suspect.owner)) return false;
      if (suspect.ports.first !== suspect.ports.last && flow.backendPort !== flow.port) return false;
      return decision?.state !== 'open' || flow.protocol === 'udp';
    default:
      return flow.protocol === 'udp' && served && decision?.state === 'forwarded' && decision.target.kind === 'service';
  }
}

/** Conntrack remembers that such a flow was not translated, for as long as the client keeps sending. */
function wasRefused(flow: Flow): boolean {
  return !flow.dnat && flow.protocol !== 'tcp';
}

function whenClosed(flow: Flow): Verdict {
  // Deleted, this flow would come back as the pod's own outbound one, which no rule of ours could tell apart.
  const wouldRevive = !flow.masqueraded && flow.backendPort === flow.port;
  return flow.dnat && !wouldRevive ? 'cut' : 'keep';
}

export interface Deletion {
  readonly filter: FlowFilter;
  /** One of its flows, to judge again just before deleting. */
  readonly sample: Flow;
  readonly suspect: Suspect;
  readonly urgent: boolean;
}

/** Sorts one listing of conntrack into deletions, holding one flow per port and backend. */
export class Harvest {
  readonly #single = new Map<number, Suspect[]>();
  readonly #ranges: Suspect[] = [];
  readonly #now: FlowJudge;
  readonly #doomed = new Map<string, Omit<Deletion, 'filter'>>();
  readonly #spared = new Set<string>();

  constructor(suspects: Iterable<Suspect>, now: FlowJudge) {
    this.#now = now;
    for (const suspect of suspects) {
      const { protocol, first, last } = suspect.ports;
      const key = portKey(protocol, first);
      if (first !== last) this.#ranges.push(suspect);
      else if (this.#single.get(key)?.push(suspect) === undefined) this.#single.set(key, [suspect]);
    }
  }

  visit(flow: Flow): void {
    const inRange = this.#ranges.filter(({ ports }) => ports.protocol === flow.protocol && contains(ports, flow.port));
    const suspects = [...(this.#single.get(portKey(flow.protocol, flow.port)) ?? []), ...inRange];
    for (const suspect of suspects) {
      const verdict = judge(flow, suspect, this.#now);
      if (verdict === 'keep') continue;
      this.#doomed.set(nameOf(exactly(flow)), { sample: flow, suspect, urgent: verdict === 'stale' });
      return;
    }
    if (suspects.length > 0) this.#spared.add(nameOf(exactly(flow)));
    if (suspects.length > 0 && flow.dnat) this.#spared.add(nameOf(byPort(flow)));
    if (this.#ranges.length > 0 && flow.dnat) this.#spared.add(nameOf(byBackend(flow)));
  }

  /** Urgent ones first. */
  deletions(): Deletion[] {
    const deletions = new Map<string, Deletion>();
    for (const doomed of this.#doomed.values()) {
      const { sample, suspect } = doomed;
      const wider: FlowFilter[] = [];
      // Flows may start after the listing, so a wider filter is safe only where none of them could be right.
      const decision = this.#now.decisionOn(sample.protocol, sample.port);
      const vacated = decision === undefined || decision.state === 'closed';
      if (sample.dnat && suspect.ports.first !== suspect.ports.last) wider.push(byBackend(sample));
      else if (
        sample.dnat &&
        vacated &&
        suspect.cause !== 'external' &&
        !('podAddresses' in suspect && suspect.podAddresses)
      )
        wider.push(byPort(sample));
      const filter = [...wider, exactly(sample)].find((filter) => !this.#spared.has(nameOf(filter)));
      if (filter !== undefined) deletions.set(nameOf(filter), { ...doomed, filter });
    }
    return [...deletions.values()].sort((a, b) => Number(b.urgent) - Number(a.urgent));
  }
}

function exactly({ protocol, address, port, backend, backendPort }: Flow): FlowFilter {
  return { protocol, address, port, backend, backendPort };
}

function byPort({ protocol, address, port }: Flow): FlowFilter {
  return { protocol, address, port };
}

function byBackend({ protocol, address, backend }: Flow): FlowFilter {
  return { protocol, address, backend };
}

function nameOf({ protocol, address, port, backend, backendPort }: FlowFilter): string {
  return `${protocol} ${address} ${port} ${backend} ${backendPort}`;
}
