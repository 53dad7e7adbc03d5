import { networkInterfaces } from 'node:os';
import { isLoopback, isWildcard, Networks } from '../../model/addresses.ts';
import { type DecisionLookup, type Forwarded, lookupIn } from '../../model/decisions.ts';
import { backendsOfPort, type Enforced, formatBackend } from '../../model/enforced.ts';
import { cached } from '../../util/collections.ts';
import type { Flow } from './conntrack.ts';

/** What the sweep needs to know about the node in order to judge a flow. */
export interface FlowContext {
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

export function flowContext(enforced: Enforced | undefined): FlowContext {
  // This leaves out links that are down, and so the Service addresses on `kube-ipvs0`.
  const own = new Set(Object.values(networkInterfaces()).flatMap((list) => list?.map(({ address }) => address) ?? []));
  const isLocal = (address: string): boolean => own.has(address) || isLoopback(address);
  if (enforced?.mode !== 'enforce') {
    const never = (): boolean => false;
    return {
      decisionOn: () => undefined,
      isLocal,
      isShutOut: never,
      captures: never,
      isBackend: never,
      isInUse: never,
    };
  }

  const { decisions, closedServices } = enforced.outcome;
  const decisionOn = lookupIn(decisions);
  const forwarded = decisions.filter((decision) => decision.state === 'forwarded');
  const [nodeport, localPods] = [new Networks(enforced.addresses.nodeport), new Networks(enforced.addresses.localPods)];
  const closedAddresses = new Set(
    closedServices.flatMap(({ externalAddresses, ports }) =>
      externalAddresses.flatMap((address) => ports.map(({ protocol, port }) => `${address} ${protocol} ${port}`)),
    ),
  );
  const backends = new Map<Forwarded, Set<string>>();
  let inUse: ReadonlySet<string> | undefined;
  const sharing = (decision: Forwarded): Forwarded[] =>
    decision.hostIP === undefined
      ? [decision]
      : forwarded.filter(({ protocol, first }) => protocol === decision.protocol && first === decision.first);
  return {
    decisionOn,
    isLocal,
    isShutOut({ client, address, protocol, port }) {
      if (!closedAddresses.has(`${address} ${protocol} ${port}`) || isLocal(client) || localPods.has(client))
        return false;
      return !(isLocal(address) && decisionOn(protocol, port)?.state === 'forwarded');
    },
    captures(decision, { address }) {
      if (isLoopback(address)) return false;
      if (decision.target.kind === 'service') return nodeport.has(address);
      return sharing(decision).some(({ hostIP }) => hostIP === undefined || isWildcard(hostIP) || hostIP === address);
    },
    isInUse({ protocol, backend }) {
      inUse ??= new Set(
        forwarded.flatMap((one) => backendsOfPort(enforced, one).map(({ address }) => `${one.protocol} ${address}`)),
      );
      return inUse.has(`${protocol} ${backend}`);
    },
    isBackend(decision, flow) {
      const list = (): string[] => sharing(decision).flatMap((one) => backendsOfPort(enforced, one).map(formatBackend));
      const port = decision.kind === 'range' ? 0 : flow.backendPort;
      return cached(backends, decision, () => new Set(list())).has(formatBackend({ address: flow.backend, port }));
    },
  };
}
