import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { proberProcess } from './prober-process.ts';
import type { Call, ProberCalls, Return } from './prober-protocol.ts';

// esbuild's keepNames option wraps functions in a helper of this name.
const PROGRAM = `const __name = (value) => value; (${proberProcess})();`;

/** The sandbox's end of one namespace's prober. The process lives on, so that a probe costs a packet, not a spawn. */
export class Prober {
  readonly #child: ChildProcess;
  readonly #pending = new Map<number, (result: Return) => void>();
  #lastId = 0;

  constructor(namespace: string) {
    this.#child = spawn('ip', ['netns', 'exec', namespace, process.execPath, '--eval', PROGRAM], {
      stdio: ['ignore', 'inherit', 'inherit', 'ipc'],
      // Node parses this bundle at start-up, which takes longer than all the rest.
      env: { ...process.env, NODE_EXTRA_CA_CERTS: undefined },
    });
    this.#child.on('message', (result: Return) => this.#pending.get(result.id)?.(result));
    this.#child.on('exit', () => {
      for (const [id, settle] of this.#pending) settle({ id, error: `the prober of ${namespace} exited` });
    });
  }

  async call<M extends keyof ProberCalls>(
    method: M,
    ...args: Parameters<ProberCalls[M]>
  ): Promise<Awaited<ReturnType<ProberCalls[M]>>> {
    const call: Call = { id: ++this.#lastId, method, args };
    const { value, error } = await new Promise<Return>((resolve) => {
      this.#pending.set(call.id, resolve);
      this.#child.send(call, (error) => error && resolve({ id: call.id, error: error.message }));
    });
    this.#pending.delete(call.id);
    if (error !== undefined) throw new Error(`${method} ${JSON.stringify(args)}: ${error}`);
    // Types do not cross the channel; the other end implements ProberCalls.
    return value as Awaited<ReturnType<ProberCalls[M]>>;
  }

  async stop(): Promise<void> {
    if (this.#child.kill('SIGKILL')) await once(this.#child, 'exit');
  }
}
