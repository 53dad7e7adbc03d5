// Finds the ports on which a change can have left stale flows.

import { FAMILIES } from '../../model/addresses.ts';
import { type Decision, sameDecision } from '../../model/decisions.ts';
import { onePort, portKey } from '../../model/ports.ts';
import type { SetReader } from '../nft/set-reader.ts';
import type { BackendSlots } from '../render/route.ts';
import { BY_FAMILY, CLOSED, type Element, protocolOf, TAKEN } from '../render/schema.ts';
import type { Delta, Tracker } from '../render/tracker.ts';
import type { Suspect } from './stale-flows.ts';

/** What one owner has in the table. */
export interface Footprint {
  readonly decisions: readonly Decision[];
  readonly memory: BackendSlots;
  readonly podAddresses: readonly string[];
}

const CLOSED_ADDRESSES = FAMILIES.map((family) => BY_FAMILY[family].closedAddresses);

export function disturbed(before: Footprint | undefined, after: Footprint | undefined): Suspect[] {
  const suspects: Suspect[] = [];
  const moved = before?.podAddresses.join() !== after?.podAddresses.join();
  const [was, is] = [byFirstPort(before), byFirstPort(after)];
  for (const decision of before?.decisions ?? []) {
    const successor = is.get(firstPort(decision));
    const superseded =
      decision.state === 'closed' ? successor !== undefined : !moved && sameDecision(decision, successor);
    if (decision.state === 'open' || superseded) continue;
    const podAddresses = decision.owner.kind === 'Pod' ? before?.podAddresses : undefined;
    suspects.push({ ports: decision, cause: 'withdrawn', owner: decision.owner, podAddresses });
  }
  const rerouted = before !== undefined && after !== undefined && backendsLeft(before.memory, after.memory);
  for (const decision of after?.decisions ?? []) {
    // A refused TCP connection is over, and a live one may drain.
    if (decision.protocol === 'tcp' && decision.state !== 'closed') continue;
    const changed = moved || !sameDecision(decision, was.get(firstPort(decision)));
    if (changed || (rerouted && decision.state === 'forwarded')) suspects.push({ ports: decision, cause: 'arrived' });
  }
  return suspects;
}

/** The ports among these that exist only because the agent forwards them. */
export function withdrawals(decisions: readonly Decision[]): Suspect[] {
  return decisions
    .filter(({ state, kind }) => state === 'forwarded' && kind !== 'nodePort' && kind !== 'hostPort')
    .map((ports) => {
      const { owner } = ports;
      return { ports, cause: 'withdrawn', owner, podAddresses: owner.kind === 'Pod' ? owner.addresses : undefined };
    });
}

/** Changes that belong to no one owner show only as elements. */
export function suspectsAmong({ added, deleted }: Delta): Suspect[] {
  const reopened = deleted
    .flatMap(suspectAt)
    .filter(({ cause, ports }) => cause === 'external' && ports.protocol !== 'tcp');
  return added.flatMap(suspectAt).concat(reopened);
}

export function suspectsIn(tracker: Tracker): Suspect[] {
  return [TAKEN, ...CLOSED_ADDRESSES].flatMap((set) => tracker.all(set)).flatMap(suspectAt);
}

/** Asks the kernel, since another agent may have closed them. */
export async function closedPorts(reader: SetReader): Promise<Suspect[]> {
  return ((await reader.read(CLOSED)) ?? []).flatMap(({ key }): Suspect[] => {
    const protocol = protocolOf(key[0]);
    return protocol && protocol !== 'tcp' ? [{ ports: onePort(protocol, Number(key[1])), cause: 'released' }] : [];
  });
}

function suspectAt({ set, key }: Element): Suspect[] {
  if (set !== TAKEN && !CLOSED_ADDRESSES.includes(set)) return [];
  const parts = key.split(' . ');
  const ports = onePort(protocolOf(parts.at(-2)) ?? 'tcp', Number(parts.at(-1)));
  return [set === TAKEN ? { ports, cause: 'taken' } : { ports, cause: 'external', address: parts[0] ?? '' }];
}

function backendsLeft(before: BackendSlots, after: BackendSlots): boolean {
  return [...before.places].some(([list, names]) => {
    const remaining = new Set(after.places.get(list));
    return names.some((name) => !remaining.has(name));
  });
}

function firstPort({ protocol, first }: Decision): number {
  return portKey(protocol, first);
}

function byFirstPort(footprint: Footprint | undefined): Map<number, Decision> {
  return new Map(footprint?.decisions.map((decision) => [firstPort(decision), decision]));
}
