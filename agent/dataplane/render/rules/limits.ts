// Sources and arrival links. The same look-ups judge a new connection and every packet of a live flow.

import type { FamilySets, GrantSets } from '../schema.ts';
import { FLAGS, type Labels } from './labels.ts';
import { type Chain, DIALLED_PORT, dialledAddress, each, onFlow } from './phrases.ts';

export type GrantKind = {
  [Name in keyof FamilySets]: FamilySets[Name] extends GrantSets ? Name : never;
}[keyof FamilySets];

/** A condition: the client may use the flow's target, from any link or, given one, from that link. */
type Granted = (link?: string) => string;

/** For each family, the rules that `rules` makes of one kind of grant. */
function eachGrant(kind: GrantKind, rules: (granted: Granted) => readonly string[]): string[] {
  return each((ip, sets) => {
    const target = kind === 'addressGrants' ? `${dialledAddress(ip)} . ${DIALLED_PORT}` : DIALLED_PORT;
    const { sources, links } = sets[kind];
    const granted: Granted = (link) => {
      const key = [`ct original ${ip} saddr`, target, ...(link ? [link] : [])].join(' . ');
      return `${key} @${(link ? links : sources).name}`;
    };
    return rules(granted).map(onFlow);
  });
}

/** Requests are judged by the link that they came by. A grant for one link must lead to `noteRoute`, through `byLink`. */
export function onGrantedRequest(kind: GrantKind, verdict: string, byLink: string): string[] {
  return eachGrant(kind, (granted) => [`${granted()} ${verdict}`, `${granted('iifname')} ${byLink}`]);
}

/** Labels a flow whose replies take another link than its requests, since they could not pass `onGrantedReply`. */
export function noteRoute(labels: Labels): string {
  return `fib saddr . iif oif missing ${labels.set(FLAGS.asymmetric)}`;
}

/** Replies are judged by the link that they leave by. */
export function onGrantedReply(kind: GrantKind, verdict: string): string[] {
  return eachGrant(kind, (granted) => [`${granted()} ${verdict}`, `${granted('oifname')} ${verdict}`]);
}

/**
 * The chain `NAME` finds the limits of a flow's target and returns if the client has a grant for each.
 * `check` makes the rules for one limit, which return for such a client.
 */
export function limitChains(name: string, check: (kind: GrantKind) => readonly string[], isLocal?: string): Chain[] {
  const rules = each((ip, sets, family) => {
    const toNode = isLocal
      ? `${ip} daddr != @${sets.ipvsAddresses.name} ${isLocal}`
      : `${dialledAddress(ip)} @${sets.ownAddresses.name}`;
    return [
      `${dialledAddress(ip)} . ${DIALLED_PORT} @${sets.limitedAddresses.name} jump ${name}_of_address`,
      ...sets.limitedPorts.map(
        (set) => `meta nfproto ipv${family} ${DIALLED_PORT} @${set.name} ${toNode} goto ${name}_of_port`,
      ),
    ].map(onFlow);
  });
  return [
    { name, rules },
    { name: `${name}_of_address`, rules: check('addressGrants') },
    { name: `${name}_of_port`, rules: check('portGrants') },
  ];
}
