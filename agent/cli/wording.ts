// What `status` and `explain` say alike.
import { formatPorts } from '../model/ports.ts';
import type { ClaimView, Status } from '../model/status.ts';

export const MODE_MEANINGS: Readonly<Record<Status['mode'], string>> = {
  enforce: 'enforce',
  observe: "observe: ports are decided and counted, but no packet's fate changes",
  off: 'off: poolport has no rules on this node',
};

export const CLOSED_MEANINGS: Readonly<Record<Status['closed'], string>> = {
  release: 'release: a client is refused, unless a host process listens on the port',
  reject: 'reject: a client is refused',
  drop: 'drop: a client gets no answer',
};

export function portOf(claim: ClaimView): string {
  return claim.hostIP === undefined ? formatPorts(claim) : `${formatPorts(claim)} on ${claim.hostIP}`;
}
