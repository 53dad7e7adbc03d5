// Which tracked flows contradict the decisions, and the fewest filters that match those and no others. No I/O.
import type { Decision } from '../../model/decisions.ts';
import { describeOwner } from '../../model/objects.ts';
import { contains, portKey } from '../../model/ports.ts';
import type { ChangedPort } from './changed-ports.ts';
import type { Ending, Flow, FlowFilter } from './conntrack.ts';
import type { FlowContext } from './flow-context.ts';

/** `cut` flows are already stopped by a rule, so deleting them is not urgent. */
type Verdict = 'keep' | 'stale' | 'cut';

function judge(flow: Flow, change: ChangedPort, now: FlowContext): Verdict {
  const local = now.isLocal(flow.address);
  if (change.cause === 'external') {
    if (flow.address !== change.address) return 'keep';
    if (now.isShutOut(flow)) return flow.dnat ? 'cut' : 'keep';
    return flow.blocked || (local && wasRefused(flow)) ? 'stale' : 'keep';
  }
  if (!local) return 'keep';
  if (change.cause === 'released' && wasRefused(flow)) return 'stale';
  const decision = now.decisionOn(flow.protocol, flow.port);
  if (decision?.state === 'closed') return flow.dnat ? 'cut' : 'keep';
  const served = decision !== undefined && (decision.state === 'open' || now.captures(decision, flow));
  if (flow.blocked) return served ? 'stale' : 'keep';
  if (!flow.dnat)
    return served && wasRefused(flow) && !(decision.state === 'forwarded' && now.isBackend(decision, flow))
      ? 'stale'
      : 'keep';
  if (decision?.state === 'forwarded' && now.isBackend(decision, flow)) return 'keep';
  return isMisdirected(flow, change, decision, served) ? 'stale' : 'keep';
}

/** The flow has been translated, to something that is no backend of ours. */
function isMisdirected(flow: Flow, change: ChangedPort, decision: Decision | undefined, served: boolean): boolean {
  switch (change.cause) {
    case 'taken':
      return true;
    case 'withdrawn':
      // Pod ports come last, so other flows on their number are kube-proxy's or Docker's.
      if (change.podAddresses) return decision?.state !== 'open' && change.podAddresses.includes(flow.backend);
      if (decision && describeOwner(decision.owner) === describeOwner(change.owner)) return false;
      if (change.ports.first !== change.ports.last && flow.backendPort !== flow.port) return false;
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
function endingOf(flow: Flow, change: ChangedPort, now: FlowContext): Ending {
  const wouldRevive = flow.dnat && !flow.masqueraded && flow.backendPort === flow.port;
  return wouldRevive && isVacated(flow, change, now) ? 'block' : 'delete';
}

function isVacated(flow: Flow, change: ChangedPort, now: FlowContext): boolean {
  if (change.cause === 'external') return now.isShutOut(flow);
  return (now.decisionOn(flow.protocol, flow.port)?.state ?? 'closed') === 'closed';
}

export interface Removal {
  readonly how: Ending;
  readonly filter: FlowFilter;
  /** One of its flows, to judge again when decisions change. */
  readonly sample: Flow;
  readonly change: ChangedPort;
  readonly urgent: boolean;
}

/** Whether a removal that was planned from an earlier listing is still right. */
export function isDue(removal: Removal, now: FlowContext): boolean {
  if (judge(removal.sample, removal.change, now) === 'keep') return false;
  return filtersFor(removal, now).some((filter) => nameOf(filter) === nameOf(removal.filter));
}

/** Widest first. Flows may start after the listing, so a whole port or backend is taken only where we send no new ones. */
function filtersFor({ how, sample, change }: Omit<Removal, 'filter'>, now: FlowContext): FlowFilter[] {
  const exact = exactly(sample);
  if (!sample.dnat) return [exact];
  if (change.ports.first !== change.ports.last) return now.isInUse(sample) ? [exact] : [byBackend(sample), exact];
  const shared = change.cause === 'external' || (change.cause === 'withdrawn' && change.podAddresses);
  return how === 'delete' && !shared && isVacated(sample, change, now) ? [byPort(sample), exact] : [exact];
}

/** Sorts one listing of conntrack into removals, holding one flow per port and backend. */
export class CleanupPlan {
  readonly #single = new Map<number, ChangedPort[]>();
  readonly #ranges: ChangedPort[] = [];
  readonly #now: FlowContext;
  readonly #stale = new Map<string, Omit<Removal, 'filter'>>();
  /** The filters that would match a flow that must not end in that way. */
  readonly #unsafe: Readonly<Record<Ending, Set<string>>> = { delete: new Set(), block: new Set() };

  constructor(changes: Iterable<ChangedPort>, now: FlowContext) {
    this.#now = now;
    for (const change of changes) {
      const { protocol, first, last } = change.ports;
      const key = portKey(protocol, first);
      if (first !== last) this.#ranges.push(change);
      else if (this.#single.get(key)?.push(change) === undefined) this.#single.set(key, [change]);
    }
  }

  visit(flow: Flow): void {
    const inRange = this.#ranges.filter(({ ports }) => ports.protocol === flow.protocol && contains(ports, flow.port));
    const changes = this.#single.get(portKey(flow.protocol, flow.port))?.concat(inRange) ?? inRange;
    for (const change of changes) {
      const verdict = judge(flow, change, this.#now);
      if (verdict === 'keep') continue;
      const how = endingOf(flow, change, this.#now);
      if (how === 'block') this.#spare(flow, 'delete', true);
      if (how === 'delete' || !flow.blocked)
        this.#stale.set(`${how} ${nameOf(exactly(flow))}`, {
          how,
          sample: flow,
          change,
          urgent: verdict === 'stale',
        });
      return;
    }
    this.#spare(flow, 'delete', changes.length > 0);
    if (!flow.blocked) this.#spare(flow, 'block', changes.length > 0);
  }

  /** Urgent ones first. */
  removals(): Removal[] {
    const removals = new Map<string, Removal>();
    for (const stale of this.#stale.values()) {
      const filter = filtersFor(stale, this.#now).find((one) => !this.#unsafe[stale.how].has(nameOf(one)));
      if (filter !== undefined) removals.set(`${stale.how} ${nameOf(filter)}`, { ...stale, filter });
    }
    return [...removals.values()].sort((a, b) => Number(b.urgent) - Number(a.urgent));
  }

  #spare(flow: Flow, from: Ending, onChangedPort: boolean): void {
    const unsafe = this.#unsafe[from];
    if (onChangedPort) unsafe.add(nameOf(exactly(flow)));
    if (onChangedPort && flow.dnat) unsafe.add(nameOf(byPort(flow)));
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
