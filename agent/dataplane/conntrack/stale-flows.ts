// Which tracked flows contradict today's decisions, and the fewest filters that match those and no others. No I/O.
import type { Decision, DecisionLookup, Forwarded } from '../../model/decisions.ts';
import { describeOwner, type Owner } from '../../model/objects.ts';
import { contains, type Ports, portKey } from '../../model/ports.ts';
import type { Ending, Flow, FlowFilter } from './conntrack.ts';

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
  /** Some forwarded port still leads to the flow's backend, on its protocol. */
  isInUse(flow: Flow): boolean;
}

/** `cut` flows are already stopped by a rule, so ending them is only housekeeping. */
type Verdict = 'keep' | 'stale' | 'cut';

export function judge(flow: Flow, suspect: Suspect, now: FlowJudge): Verdict {
  const local = now.isLocal(flow.address);
  if (suspect.cause === 'external') {
    if (flow.address !== suspect.address) return 'keep';
    if (now.isShutOut(flow)) return flow.dnat ? 'cut' : 'keep';
    return flow.severed || (local && wasRefused(flow)) ? 'stale' : 'keep';
  }
  if (!local) return 'keep';
  if (suspect.cause === 'released' && wasRefused(flow)) return 'stale';
  const decision = now.decisionOn(flow.protocol, flow.port);
  if (decision?.state === 'closed') return flow.dnat ? 'cut' : 'keep';
  const served = decision !== undefined && (decision.state === 'open' || now.captures(decision, flow));
  if (flow.severed) return served ? 'stale' : 'keep';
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

/**
 * Deleted, a flow that kept both its client's address and its port would come back as the pod's own outbound
 * one as soon as the pod spoke. Where the port is still served, the client must be free to start again.
 */
function endingOf(flow: Flow, suspect: Suspect, now: FlowJudge): Ending {
  const wouldRevive = flow.dnat && !flow.masqueraded && flow.backendPort === flow.port;
  return wouldRevive && isVacated(flow, suspect, now) ? 'sever' : 'delete';
}

function isVacated(flow: Flow, suspect: Suspect, now: FlowJudge): boolean {
  if (suspect.cause === 'external') return now.isShutOut(flow);
  return (now.decisionOn(flow.protocol, flow.port)?.state ?? 'closed') === 'closed';
}

export interface Removal {
  readonly how: Ending;
  readonly filter: FlowFilter;
  /** One of its flows, to judge again when decisions change. */
  readonly sample: Flow;
  readonly suspect: Suspect;
  readonly urgent: boolean;
}

/** Whether a removal that was planned from an earlier listing is still right. */
export function isDue(removal: Removal, now: FlowJudge): boolean {
  if (judge(removal.sample, removal.suspect, now) === 'keep') return false;
  return filtersFor(removal, now).some((filter) => nameOf(filter) === nameOf(removal.filter));
}

/** Widest first. Flows may start after the listing, so a whole port or backend is taken only where we send no new ones. */
function filtersFor({ how, sample, suspect }: Omit<Removal, 'filter'>, now: FlowJudge): FlowFilter[] {
  const exact = exactly(sample);
  if (!sample.dnat) return [exact];
  if (suspect.ports.first !== suspect.ports.last) return now.isInUse(sample) ? [exact] : [byBackend(sample), exact];
  const shared = suspect.cause === 'external' || (suspect.cause === 'withdrawn' && suspect.podAddresses);
  return how === 'delete' && !shared && isVacated(sample, suspect, now) ? [byPort(sample), exact] : [exact];
}

/** Sorts one listing of conntrack into removals, holding one flow per port and backend. */
export class Harvest {
  readonly #single = new Map<number, Suspect[]>();
  readonly #ranges: Suspect[] = [];
  readonly #now: FlowJudge;
  readonly #doomed = new Map<string, Omit<Removal, 'filter'>>();
  /** The filters that would match a flow that must not end in that way. */
  readonly #unsafe: Readonly<Record<Ending, Set<string>>> = { delete: new Set(), sever: new Set() };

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
    const suspects = this.#single.get(portKey(flow.protocol, flow.port))?.concat(inRange) ?? inRange;
    for (const suspect of suspects) {
      const verdict = judge(flow, suspect, this.#now);
      if (verdict === 'keep') continue;
      const how = endingOf(flow, suspect, this.#now);
      if (how === 'sever') this.#spare(flow, 'delete', true);
      if (how === 'delete' || !flow.severed)
        this.#doomed.set(`${how} ${nameOf(exactly(flow))}`, {
          how,
          sample: flow,
          suspect,
          urgent: verdict === 'stale',
        });
      return;
    }
    this.#spare(flow, 'delete', suspects.length > 0);
    if (!flow.severed) this.#spare(flow, 'sever', suspects.length > 0);
  }

  /** Urgent ones first. */
  removals(): Removal[] {
    const removals = new Map<string, Removal>();
    for (const doomed of this.#doomed.values()) {
      const filter = filtersFor(doomed, this.#now).find((one) => !this.#unsafe[doomed.how].has(nameOf(one)));
      if (filter !== undefined) removals.set(`${doomed.how} ${nameOf(filter)}`, { ...doomed, filter });
    }
    return [...removals.values()].sort((a, b) => Number(b.urgent) - Number(a.urgent));
  }

  #spare(flow: Flow, from: Ending, onSuspectPort: boolean): void {
    const unsafe = this.#unsafe[from];
    if (onSuspectPort) unsafe.add(nameOf(exactly(flow)));
    if (onSuspectPort && flow.dnat) unsafe.add(nameOf(byPort(flow)));
    if (this.#ranges.length > 0 && flow.dnat) unsafe.add(nameOf(byBackend(flow)));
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
