// The fixed rules of `table inet poolport`. They are text, because nft's JSON cannot declare all of it.
//
//   -190 filter  cut flows on closed ports; recall a client's backend (affinity)
//   -110 nat     forward Service ports, else close          <- ahead of kube-proxy, portmap and Docker
//    -90 nat     forward pod ports                          <- behind them
//     90 nat     masquerade
//    110 filter  cut replies from closed ports
//
// NAT chains see only a connection's first packet, so the rest pay for the filter chains alone.
// Each hook first passes the packets that are not ours, because every expression costs measurable time.

import { affinity } from './rules/affinity.ts';
import { closing } from './rules/closing.ts';
import { cutting } from './rules/cutting.ts';
import { forwarding, podPorts } from './rules/forwarding.ts';
import type { Chain, ProgramSettings } from './rules/phrases.ts';

export function program(settings: ProgramSettings): Chain[] {
  if (settings.observe) return closing(settings);
  return [...closing(settings), ...cutting(settings), ...forwarding(settings), ...podPorts(), ...affinity()];
}
