import { EVERY_ADDRESS, Networks } from '../../model/addresses.ts';
import type { Grant } from '../../model/decisions.ts';
import { coversLink } from '../../model/patterns.ts';
import { cached } from '../../util/collections.ts';

const ANY_LINK = '*';

/** Grants for the clients that have one in both lists. */
export function commonGrants(ours: readonly Grant[], theirs: readonly Grant[]): Grant[] {
  const others = sourcesByLink(theirs);
  return sourcesByLink(ours).flatMap(([link, sources]) =>
    others.flatMap(([otherLink, otherSources]) => {
      const narrower = coversLink(link, otherLink) ? otherLink : link;
      if (!coversLink(otherLink, narrower)) return [];
      return { from: sources.intersect(otherSources), interfaces: narrower === ANY_LINK ? undefined : [narrower] };
    }),
  );
}

function sourcesByLink(grants: readonly Grant[]): [string, Networks][] {
  const byLink = new Map<string, string[]>();
  for (const { from = EVERY_ADDRESS, interfaces = [ANY_LINK] } of grants)
    for (const link of interfaces) cached(byLink, link, () => []).push(...from);
  return [...byLink].map(([link, from]) => [link, new Networks(from)]);
}
