// Records and host facts become a `Desired`: decide every port, then resolve backends. No I/O and no clock.
import { EVERY_ADDRESS, Networks } from '../model/addresses.ts';
import type { Leases, Outcome } from '../model/decisions.ts';
import type { Desired, NodeAddresses, Origin } from '../model/enforced.ts';
import type { HostFacts } from '../model/host.ts';
import { keyOf, poolOf, type Records } from '../model/objects.ts';
import { portKey } from '../model/ports.ts';
import { diagnosticsOf } from '../model/refusals.ts';
import type { Mode, PolicySettings, RuleSettings } from '../model/settings.ts';
import { sameItems } from '../util/collections.ts';
import { sameData, unlessSame } from '../util/same-data.ts';
import { AddressBook } from './address-book.ts';
import { decide, emptyOutcome } from './decide.ts';
import { demandsOf } from './demands.ts';
import { type ResolveInput, Resolver } from './resolver.ts';
import { Topology } from './topology.ts';

const ALL_READ: ReadonlySet<string> = new Set();

export interface PlanInput extends ResolveInput {
  readonly mode: Mode;
  readonly rules: RuleSettings;
  readonly origin: Origin;
  readonly records: Records;
  readonly host: HostFacts;
  /** Addresses that are not confirmed are from before a reboot, and may be another pod's by now. */
  readonly rebooted: boolean;
  /** The keys of the Services whose slices are wanted and not read yet. A new set on each change. */
  readonly unreadSlices?: ReadonlySet<string>;
}

/** What only a change of records or of host facts can alter. */
interface Decided extends Pick<Desired, 'outcome' | 'addresses' | 'podAddresses' | 'diagnostics'> {
  readonly topology: Topology;
}

export class Planner {
  readonly #settings: PolicySettings;
  readonly #resolver = new Resolver();
  #leases: Leases | undefined;
  #last: { input: PlanInput; decided: Decided; desired: Desired } | undefined;

  /** From here on the planner alone owns the leases. */
  constructor(settings: PolicySettings, leases?: Leases) {
    this.#settings = settings;
    this.#leases = leases;
  }

  /** Returns the last `Desired` itself when nothing has changed. */
  plan(input: PlanInput): Desired {
    const { mode, rules, origin, records } = input;
    const last = this.#last;
    const decided = last && decidesAlike(last.input, input) ? last.decided : this.#decide(input);
    const resolved = this.#resolver.resolve(demandsOf(records, this.#settings).forwarded, decided.topology, input);
    const before = last?.desired;
    const unchanged =
      decided === last?.decided && resolved.backends === before?.backends && sameData(origin, before.origin);
    const diagnostics = mode === 'off' ? [] : decided.diagnostics.concat(resolved.diagnostics);
    const desired = unchanged
      ? before
      : {
          mode,
          rules: unlessSame(rules, before?.rules),
          origin,
          records,
          outcome: decided.outcome,
          addresses: decided.addresses,
          podAddresses: decided.podAddresses,
          backends: resolved.backends,
          unreadSlices: input.unreadSlices ?? ALL_READ,
          probes: unlessSame(mode === 'enforce' ? resolved.probes : [], before?.probes),
          diagnostics: unlessSame(diagnostics, before?.diagnostics),
        };
    this.#last = { input, decided, desired };
    return desired;
  }

  #decide(input: PlanInput): Decided {
    const { mode, records, host } = input;
    const settings = this.#settings;
    const addresses = unlessSame(nodeAddresses(input), this.#last?.decided.addresses);
    const forwardedOn = new Networks(addresses.nodeport);
    const situation = {
      node: records.node,
      settings,
      listeners: host.listeners,
      leases: this.#leases,
      addresses: addresses.own.filter((address) => forwardedOn.has(address)),
      awaitingBackends: awaitingBackends(this.#last?.decided.outcome, input.unreadSlices),
    };
    const outcome = mode === 'off' ? emptyOutcome(situation) : decide(demandsOf(records, settings).claims, situation);
    this.#leases = outcome.leases;
    return {
      outcome,
      addresses,
      podAddresses: podAddresses(input),
      diagnostics: diagnosticsOf(outcome),
      topology: this.#topology(input),
    };
  }

  /** The last one if nothing in it changed, since a new one makes every Service resolve again. */
  #topology({ records, host, origin, rebooted }: PlanInput): Topology {
    const last = this.#last;
    const stale = rebooted && !origin.slicesConfirmed;
    const partsOf = ({ node, poolNodes, tierNodes }: Records, { sandboxes }: HostFacts): unknown[] => [
      node,
      poolNodes,
      tierNodes,
      sandboxes,
    ];
    const unchanged =
      last?.decided.topology.addresses.stale === stale &&
      sameItems(partsOf(records, host), partsOf(last.input.records, last.input.host));
    if (unchanged) return last.decided.topology;
    const pool = poolOf(records.node, this.#settings.poolLabel);
    return new Topology(records, pool, new AddressBook(host.sandboxes, stale));
  }
}

function decidesAlike(a: PlanInput, b: PlanInput): boolean {
  const partsOf = ({ mode, records, host, rebooted, unreadSlices, origin }: PlanInput): unknown[] => [
    mode,
    records,
    host,
    rebooted,
    unreadSlices,
    origin.view,
    origin.podsConfirmed,
    origin.slicesConfirmed,
  ];
  return sameItems(partsOf(a), partsOf(b)) && sameData(a.rules, b.rules);
}

/** Forwarding a NodePort that kube-proxy was serving would refuse clients until its backends are known. */
function awaitingBackends(last: Outcome | undefined, unread: ReadonlySet<string> | undefined): Set<number> | undefined {
  if (last === undefined || !unread?.size) return undefined;
  const waiting = last.decisions.filter(
    ({ state, kind, owner }) => state === 'open' && kind === 'nodePort' && unread.has(keyOf(owner)),
  );
  return new Set(waiting.map(({ protocol, first }) => portKey(protocol, first)));
}

function nodeAddresses({ records, host, rules }: PlanInput): NodeAddresses {
  const [{ node, pods }, selected] = [records, rules.nodeportAddresses];
  // After DHCP has given the node another address, its Node object may still have the old one.
  const primary = node.addresses.length > 0 ? [...node.addresses, ...host.uplinkAddresses] : EVERY_ADDRESS;
  // Some CNIs hand out addresses that have nothing to do with the Node's pod CIDRs.
  const ofPods = [...pods.filter(({ hostNetwork }) => !hostNetwork), ...host.sandboxes].flatMap(
    ({ addresses }) => addresses,
  );
  return {
    own: [...new Set([...node.addresses, ...host.addresses])],
    nodeport: new Networks(selected === 'primary' ? primary : selected === 'all' ? EVERY_ADDRESS : selected).disjoint,
    localPods: new Networks([...node.podCidrs, ...ofPods]).disjoint,
    ipvs: host.ipvsAddresses ?? [],
    uplinks: host.uplinks,
  };
}

function podAddresses({ records, host, origin, rebooted }: PlanInput): Desired['podAddresses'] {
  const book = new AddressBook(host.sandboxes, rebooted && !origin.podsConfirmed);
  const withPorts = records.pods.filter(({ ports }) => ports.length > 0);
  return new Map(withPorts.map((pod) => [keyOf(pod), book.ofLocalPod(pod, pod.addresses)]));
}
