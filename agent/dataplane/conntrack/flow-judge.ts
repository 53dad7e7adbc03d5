import { networkInterfaces } from 'node:os';
import { isLoopback, isWildcard, Networks } from '../../model/addresses.ts';
import { type Forwarded, lookupIn } from '../../model/decisions.ts';
import type { Desired } from '../../model/enforced.ts';
import { backendsOfPort } from '../../model/enforced.ts';
import { closedAddressElement } from '../render/elements.ts';
import { backendText } from '../render/route.ts';
import { portText, TAKEN } from '../render/schema.ts';
import type { Tracker } from '../render/tracker.ts';
import type { FlowJudge } from './stale-flows.ts';

/** Judges flows by the table that is in force. */
export function enforcingJudge(desired: Desired, tracker: Tracker): FlowJudge {
  const { outcome } = desired;
  const addresses = {
    nodeport: new Networks(desired.addresses.nodeport),
    localPods: new Networks(desired.addresses.localPods),
  };
  const isLocal = localAddresses();
  const backends = new Map<Forwarded, Set<string>>();
  let inUse: ReadonlySet<string> | undefined;
  const sharing = (decision: Forwarded): Forwarded[] =>
    decision.hostIP === undefined
      ? [decision]
      : outcome.decisions.filter(
          (other): other is Forwarded =>
            other.state === 'forwarded' && other.protocol === decision.protocol && other.first === decision.first,
        );
  return {
    decisionOn: lookupIn(outcome.decisions),
    isLocal,
    isShutOut({ client, address, protocol, port }) {
      const { set, key } = closedAddressElement(address, protocol, port);
      if (!tracker.has(set, key) || isLocal(client) || addresses.localPods.has(client)) return false;
      return !(isLocal(address) && tracker.has(TAKEN, portText(protocol, port)));
    },
    captures(decision, { address }) {
      if (isLoopback(address)) return false;
      if (decision.target.kind === 'service') return addresses.nodeport.has(address);
      return sharing(decision).some(({ hostIP }) => hostIP === undefined || isWildcard(hostIP) || hostIP === address);
    },
    isInUse({ protocol, backend }) {
      inUse ??= new Set(
        outcome.decisions.flatMap((one) =>
          one.state === 'forwarded'
            ? backendsOfPort(desired, one).map(({ address }) => `${one.protocol} ${address}`)
            : [],
        ),
      );
      return inUse.has(`${protocol} ${backend}`);
    },
    isBackend(decision, flow) {
      const known =
        backends.get(decision) ??
        new Set(
          sharing(decision)
            .flatMap((one) => backendsOfPort(desired, one))
            .map(backendText),
        );
      backends.set(decision, known);
      return known.has(backendText({ address: flow.backend, port: decision.kind === 'range' ? 0 : flow.backendPort }));
    },
  };
}

/** Judges flows when nothing is enforced. */
export function absentJudge(): FlowJudge {
  const never = (): boolean => false;
  return {
    decisionOn: () => undefined,
    isLocal: localAddresses(),
    isShutOut: never,
    captures: never,
    isBackend: never,
    isInUse: never,
  };
}

/** Links that are down are left out, and so are the Service addresses on `kube-ipvs0`. */
function localAddresses(): (address: string) => boolean {
  const own = new Set(Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []));
  return (address) => own.has(address) || isLoopback(address);
}
