import { familyOf } from '../../model/addresses.ts';
import { type Protocol, parseProtocol } from '../../model/ports.ts';
import { type Exec, ToolError } from '../../util/exec.ts';
import { BLOCKED_MARK } from '../render/schema.ts';

export interface Flow {
  readonly protocol: Protocol;
  readonly client: string;
  /** Where the client sent its packets. */
  readonly address: string;
  readonly port: number;
  /** Who answers. */
  readonly backend: string;
  readonly backendPort: number;
  readonly dnat: boolean;
  readonly masqueraded: boolean;
  /** It carries `BLOCKED_MARK`. */
  readonly blocked: boolean;
}

/** Always with the original address: by port alone, pods' connections to other hosts would match. */
export type FlowFilter = Pick<Flow, 'protocol' | 'address'> & Partial<Pick<Flow, 'port' | 'backend' | 'backendPort'>>;

/** A blocked flow stays tracked, and a rule stops its packets. */
export type Ending = 'delete' | 'block';

const TIMEOUT_MS = 20_000;
const MAX_PASSES = 20;
const BLOCKED = ` mark=${BLOCKED_MARK} `;
const LINE = /^(\w+) .*?src=(\S+) dst=(\S+) sport=\d+ dport=(\d+) .*?src=(\S+) dst=(\S+) sport=(\d+)/;

export function parseFlow(line: string): Flow | undefined {
  const [, name = '', client = '', address = '', port, backend = '', repliesTo, backendPort] = LINE.exec(line) ?? [];
  const protocol = parseProtocol(name);
  if (protocol === undefined) return undefined;
  const dnat = backend !== address || backendPort !== port;
  return {
    protocol,
    client,
    address,
    port: Number(port),
    backend,
    backendPort: Number(backendPort),
    dnat,
    masqueraded: repliesTo !== client,
    blocked: line.includes(BLOCKED),
  };
}

export async function listFlows(
  exec: Exec,
  protocol: Protocol | undefined,
  visit: (flow: Flow) => void,
  signal?: AbortSignal,
): Promise<void> {
  const onLine = (line: string): void => {
    const flow = parseFlow(line);
    if (flow !== undefined) visit(flow);
  };
  await exec.run('conntrack', ['-L', ...(protocol ? ['-p', protocol] : [])], {
    onLine,
    signal,
    timeoutMs: TIMEOUT_MS,
    background: true,
  });
}

/** Each call is a pass over the whole table. A filter without a backend matches only DNAT flows. */
export async function endFlows(
  exec: Exec,
  how: Ending,
  { protocol, address, port, backend, backendPort }: FlowFilter,
  signal?: AbortSignal,
): Promise<void> {
  const args = [
    ...(how === 'delete' ? ['-D'] : ['-U', '--mark', `${BLOCKED_MARK}`]),
    '-f',
    `ipv${familyOf(address)}`,
    '-p',
    protocol,
    '--orig-dst',
    address,
  ];
  if (port !== undefined) args.push('--orig-port-dst', `${port}`);
  args.push(...(backend === undefined ? ['--dst-nat'] : ['--reply-src', backend]));
  if (backendPort !== undefined) args.push('--reply-port-src', `${backendPort}`);
  for (let pass = 1; ; pass++) {
    try {
      await exec.run('conntrack', args, { onLine: () => {}, signal, timeoutMs: TIMEOUT_MS, background: true });
      return;
    } catch (error) {
      const said = error instanceof ToolError ? error.stderr : '';
      if (/\b0 flow entries/.test(said)) return;
      // conntrack gives up at the first flow that ends by itself before its turn, and leaves the rest.
      if (!said.includes("such conntrack doesn't exist") || pass === MAX_PASSES) throw error;
    }
  }
}
