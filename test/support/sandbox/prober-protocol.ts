/** What the sandbox and the prober process of one network namespace say to each other. */

export type Protocol = 'tcp' | 'udp';

export interface ProbeOptions {
  /** TCP unless given. */
  readonly protocol?: Protocol;
  readonly sourceAddress?: string;
  readonly sourcePort?: number;
  /** How long silence lasts before it counts as `timeout`. */
  readonly timeoutMs?: number;
}

export interface Target extends ProbeOptions {
  readonly address: string;
  readonly port: number;
}

/** An echo server's reply: who it is, on which port it was reached, and whom it saw calling. */
export interface Echo {
  readonly server: string;
  readonly serverPort: number;
  readonly client: string;
  readonly clientPort: number;
}

export type Silence = 'refused' | 'timeout' | 'unreachable';
export type ProbeResult = ({ readonly outcome: 'answered' } & Echo) | { readonly outcome: Silence };

/** A result in one word: the name of the server that answered, or the `Silence`. */
export type Answer = string;

export interface Listener {
  readonly name: string;
  readonly ports: readonly number[];
  readonly protocols: readonly Protocol[];
  /** Every address of both families unless given. */
  readonly address?: string | undefined;
}

/** A handle names something that stays open in the prober until `close`. */
export type Handle = number;

export interface ProberCalls {
  listen(listener: Listener): Promise<Handle>;
  probe(target: Target): Promise<ProbeResult>;
  hold(target: Target): Promise<Handle>;
  exchange(flow: Handle): Promise<ProbeResult>;
  monitor(target: Target, intervalMs: number): Promise<Handle>;
  /** Every change of answer that a monitor has seen, oldest first. */
  history(monitor: Handle): Promise<Streak[]>;
  close(handle: Handle): Promise<void>;
}

/** A run of equal answers. */
export interface Streak {
  readonly answer: Answer;
  /** When the first of them arrived, on the clock of `monotonicMs`. */
  readonly since: number;
  count: number;
}

export type Call = { id: number; method: keyof ProberCalls; args: unknown[] };
export type Return = { id: number; value?: unknown; error?: string };

/** A clock that all processes of a machine share. */
export const monotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6;

export const answerOf = (result: ProbeResult): Answer =>
  result.outcome === 'answered' ? result.server : result.outcome;
