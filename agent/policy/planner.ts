// Records and host facts become a `Desired`: decide every port, then resolve backends. No I/O and no clock.
import { Networks } from '../model/addresses.ts';
import type { Leases, Outcome } from '../model/decisions.ts';
import type { Desired, NodeAddresses, Origin, ServiceBackends } from '../model/enforced.ts';
import type { HostFacts } from '../model/host.ts';
import { type EndpointSlice, keyOf, poolOf, type Records } from '../model/objects.ts';
import type { Mode, PolicySettings, RuleSettings } from '../model/settings.ts';
import { sameData } from '../util/same-data.ts';
import { AddressBook } from './address-book.ts';
import { resolveBackends, type Topology } from './backends.ts';
import type { ServiceClaims } from './claims.ts';
import { decide, emptyOutcome } from './decide.ts';
import { demandsOf } from './demands.ts';

const EVERY_ADDRESS = ['0.0.0.0/0', '::/0'];

export interface PlanInput {
  readonly mode: Mode;
  readonly rules: RuleSettings;
  readonly origin: Origin;
  readonly records: Records;
  readonly host: HostFacts;
  /** Addresses that are not confirmed are from before a reboot, and may be another pod's by now. */
  readonly rebooted: boolean;
  slicesOf(service: string): readonly EndpointSlice[];
  /** The keys of the Services whose slices have changed since the last plan. */
  readonly changedServices: ReadonlySet<string>;
}

/** Decides again only when records or host facts changed, and resolves again only the Services that changed. */
export class Planner {
  readonly #settings: PolicySettings;
  #leases: Leases | undefined;
  #last:
    | { desired: Desired; host: HostFacts; topology: Topology; forwarded: ReadonlyMap<string, ServiceClaims> }
    | undefined;

  /** From here on the planner alone owns the leases. */
  constructor(settings: PolicySettings, leases?: Leases) {
    this.#settings = settings;
    this.#leases = leases;
  }

  plan(input: PlanInput): Desired {
    const { mode, rules, origin, records, host } = input;
    const last = this.#last;
    const before = last?.desired;
    const settled =
      before?.records === records && last?.host === host && before.mode === mode && sameData(before.origin, origin);
    if (settled && input.changedServices.size === 0 && sameData(before.rules, rules)) return before;

    const { forwarded } = demandsOf(records, this.#settings);
    const topology = last && settled ? last.topology : this.#topology(input);
    const backends = this.#resolve(input, forwarded, topology);
    const decided = settled
      ? before
      : { outcome: this.#decide(input), addresses: this.#addresses(input), podAddresses: podAddresses(input) };
    const desired = { ...decided, mode, rules, origin, records, backends };
    this.#last = { desired, host, topology, forwarded };
    return desired;
  }

  #decide({ mode, records, host: { listeners } }: PlanInput): Outcome {
    const situation = { node: records.node, settings: this.#settings, listeners, leases: this.#leases };
    const outcome =
      mode === 'off' ? emptyOutcome(situation) : decide(demandsOf(records, this.#settings).claims, situation);
    this.#leases = outcome.leases;
    return outcome;
  }

  #resolve(input: PlanInput, forwarded: ReadonlyMap<string, ServiceClaims>, topology: Topology): Desired['backends'] {
    const last = this.#last?.topology === topology ? this.#last : undefined;
    const backends = new Map<string, ServiceBackends>(last?.desired.backends);
    const resolve = (key: string, claims: ServiceClaims | undefined): void => {
      if (claims === undefined) backends.delete(key);
      else backends.set(key, resolveBackends(claims, input.slicesOf(key), topology));
    };
    if (forwarded !== last?.forwarded) {
      for (const key of backends.keys()) if (!forwarded.has(key)) backends.delete(key);
      forwarded.forEach((claims, key) => {
        if (claims !== last?.forwarded.get(key)) resolve(key, claims);
      });
    }
    if (last) for (const key of input.changedServices) resolve(key, forwarded.get(key));
    return backends;
  }

  /** The last one if nothing in it changed, since a new one makes every Service resolve again. */
  #topology({ records: { node, poolNodes }, host, origin, rebooted }: PlanInput): Topology {
    const last = this.#last;
    const stale = rebooted && !origin.slicesConfirmed;
    const unchanged =
      last?.topology.node === node &&
      last.desired.records.poolNodes === poolNodes &&
      last.host.sandboxes === host.sandboxes &&
      last.topology.addresses.stale === stale;
    if (unchanged) return last.topology;
    const names = poolNodes?.pool === poolOf(node, this.#settings.poolLabel) ? poolNodes?.names : [];
    return { node, poolNodes: new Set(names), addresses: new AddressBook(host.sandboxes, stale) };
  }

  #addresses({ records: { node, pods }, host, rules: { nodeportAddresses: selected } }: PlanInput): NodeAddresses {
    const primary = node.addresses.length > 0 ? node.addresses : EVERY_ADDRESS;
    // Some CNIs hand out addresses that have nothing to do with the Node's pod CIDRs.
    const ofPods = [...pods.filter(({ hostNetwork }) => !hostNetwork), ...host.sandboxes].flatMap(
      ({ addresses }) => addresses,
    );
    const addresses = {
      nodeport: new Networks(selected === 'primary' ? primary : selected === 'all' ? EVERY_ADDRESS : selected).disjoint,
      localPods: new Networks([...node.podCidrs, ...ofPods]).disjoint,
      ipvs: host.ipvsAddresses ?? [],
    };
    const before = this.#last?.desired.addresses;
    return before && sameData(before, addresses) ? before : addresses;
  }
}

function podAddresses({ records, host, origin, rebooted }: PlanInput): Desired['podAddresses'] {
  const book = new AddressBook(host.sandboxes, rebooted && !origin.podsConfirmed);
  const withPorts = records.pods.filter(({ ports }) => ports.length > 0);
  return new Map(withPorts.map((pod) => [keyOf(pod), book.ofLocalPod(pod, pod.addresses)]));
}
