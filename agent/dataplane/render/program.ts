// The fixed rules of `table inet poolport`. They are text, because nft's JSON cannot declare all of it.
// docs/packet-path.md explains them.
//
//   -110 nat     limit, forward Service ports, else close   <- ahead of kube-proxy, portmap and Docker
//    -90 nat     forward pod ports                          <- behind them
//    -99 filter  cut live flows, in both directions         <- after all of those
//    -99 filter  in forward, while any port is limited: cut replies to excluded clients
//     90 nat     masquerade the flows that we forwarded
//
// NAT chains see only a connection's first packet, so the others pay for one filter chain alone.
// Each hook first passes the packets that are not ours, because every expression costs measurable time.

import { closing } from './rules/closing.ts';
import { cutting } from './rules/cutting.ts';
import { forwarding } from './rules/forwarding.ts';
import type { Chain, ProgramSettings } from './rules/phrases.ts';

export function program(settings: ProgramSettings): Chain[] {
  return [...closing(settings), ...(settings.observe ? [] : [...cutting(settings), ...forwarding(settings)])];
}
