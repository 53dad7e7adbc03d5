import type {
  Call,
  Echo,
  Handle,
  Listener,
  ProbeResult,
  ProberCalls,
  Silence,
  Streak,
  Target,
} from './prober-protocol.ts';

/**
 * The echo servers and clients of one network namespace. A client sends a line; a server replies with an `Echo`.
 *
 * This function's source text is handed to `node --eval`, so that it needs no file of its own, bundled or not.
 * It must therefore refer to nothing outside itself but types and globals.
 */
export function proberProcess(): void {
  const net = process.getBuiltinModule('node:net');
  const dgram = process.getBuiltinModule('node:dgram');
  const { once } = process.getBuiltinModule('node:events');
  const { setTimeout: sleep } = process.getBuiltinModule('node:timers/promises');

  const DEFAULT_TIMEOUT_MS = 2000;
  const UDP_SOURCE_PORTS = { first: 33000, count: 27000 };
  const SILENCES: Record<string, Silence> = {
    ECONNREFUSED: 'refused',
    ECONNRESET: 'refused',
    EPIPE: 'refused',
    EPERM: 'refused',
    EACCES: 'refused',
    ETIMEDOUT: 'timeout',
    EHOSTUNREACH: 'unreachable',
    ENETUNREACH: 'unreachable',
  };

  interface Flow {
    exchange(): Promise<ProbeResult>;
    close(): void;
  }
  interface Resource {
    close(): unknown;
    flow?: Flow;
    history?: Streak[];
  }
  const resources = new Map<Handle, Resource>();
  let lastHandle = 0;
  let udpFlows = 0;

  function register(resource: Resource): Handle {
    resources.set(++lastHandle, resource);
    return lastHandle;
  }

  function echo(server: string, serverPort: number, client = '', clientPort = 0): string {
    const reply: Echo = { server, serverPort, client: client.replace(/^::ffff:/, ''), clientPort };
    return `${JSON.stringify(reply)}\n`;
  }

  async function listenTcp({ name, address }: Listener, port: number): Promise<Resource> {
    const server = net.createServer((socket) => {
      socket.on('data', () => socket.write(echo(name, port, socket.remoteAddress, socket.remotePort)));
      socket.on('error', () => socket.destroy());
    });
    await once(server.listen(port, address), 'listening');
    return server;
  }

  async function listenUdp({ name, address = '::' }: Listener, port: number): Promise<Resource> {
    const socket = dgram.createSocket(net.isIPv6(address) ? 'udp6' : 'udp4');
    socket.on('message', (_, from) => {
      socket.send(echo(name, port, from.address, from.port), from.port, from.address, () => {});
    });
    await once(socket.bind(port, address), 'listening');
    return socket;
  }

  /** Turns a socket's events into one result per line sent. */
  function flowOn(socket: NodeJS.EventEmitter, target: Target, send: () => void, close: () => void): Flow {
    let waiting: { resolve(result: ProbeResult): void; reject(error: Error): void } | undefined;
    socket.on(target.protocol === 'udp' ? 'message' : 'data', (data: Buffer) => {
      try {
        waiting?.resolve({ outcome: 'answered', ...JSON.parse(data.toString().split('\n', 1).join()) });
      } catch {
        waiting?.reject(new Error(`${target.address} port ${target.port} is not an echo server: ${data}`));
      }
    });
    socket.on('end', () => waiting?.resolve({ outcome: 'refused' }));
    socket.on('error', (error: NodeJS.ErrnoException) => {
      const outcome = SILENCES[error.code ?? ''];
      if (outcome) waiting?.resolve({ outcome });
      else waiting?.reject(error);
    });
    function exchange(): Promise<ProbeResult> {
      let timer: NodeJS.Timeout;
      return new Promise<ProbeResult>((resolve, reject) => {
        waiting = { resolve, reject };
        // On a starved machine the timer and the reply can both be due. setImmediate lets the reply win.
        const timeOut = () => setImmediate(resolve, { outcome: 'timeout' });
        timer = setTimeout(timeOut, target.timeoutMs ?? DEFAULT_TIMEOUT_MS);
        send();
      }).finally(() => clearTimeout(timer));
    }
    return { exchange, close };
  }

  function openTcp(target: Target): Flow {
    const { address: host, port, sourceAddress: localAddress, sourcePort: localPort } = target;
    const socket = net.connect({ host, port, localAddress, localPort, noDelay: true });
    const send = () => (socket.writable ? socket.write('?\n') : socket.emit('end'));
    // A reset leaves no TIME_WAIT behind, so a fixed source port can be used again at once.
    const close = () => (socket.readyState === 'open' ? socket.resetAndDestroy() : socket.destroy());
    return flowOn(socket, target, send, close);
  }

  async function openUdp(target: Target): Promise<Flow> {
    const socket = dgram.createSocket(net.isIPv6(target.address) ? 'udp6' : 'udp4');
    // A random source port would now and then repeat a recent one, and get that flow's old answer from conntrack.
    const port = target.sourcePort ?? UDP_SOURCE_PORTS.first + (udpFlows++ % UDP_SOURCE_PORTS.count);
    try {
      await once(socket.bind(port, target.sourceAddress), 'listening');
      socket.connect(target.port, target.address);
      await once(socket, 'connect');
    } catch (error) {
      socket.close();
      const taken = error instanceof Error && 'code' in error && error.code === 'EADDRINUSE';
      if (taken && target.sourcePort === undefined) return openUdp(target);
      throw error;
    }
    const send = () => socket.send('?\n', (error) => error && socket.emit('error', error));
    return flowOn(socket, target, send, () => socket.close());
  }

  const open = async (target: Target) => (target.protocol === 'udp' ? openUdp(target) : openTcp(target));

  const calls: ProberCalls = {
    async listen(listener) {
      const servers: Resource[] = [];
      for (const port of listener.ports) {
        if (listener.protocols.includes('tcp')) servers.push(await listenTcp(listener, port));
        if (listener.protocols.includes('udp')) servers.push(await listenUdp(listener, port));
      }
      return register({ close: () => servers.map((server) => server.close()) });
    },

    async probe(target) {
      const flow = await open(target);
      return flow.exchange().finally(flow.close);
    },

    async hold(target) {
      const flow = await open(target);
      return register({ flow, close: flow.close });
    },

    async exchange(handle) {
      const flow = resources.get(handle)?.flow;
      if (!flow) throw new Error('this flow is closed');
      return flow.exchange();
    },

    async monitor(target, intervalMs) {
      const history: Streak[] = [];
      let stopped = false;
      async function probeUntilStopped() {
        while (!stopped) {
          const answer = await calls.probe(target).then(
            (result) => (result.outcome === 'answered' ? result.server : result.outcome),
            (error) => String(error),
          );
          const last = history.at(-1);
          if (last?.answer === answer) last.count++;
          else history.push({ answer, since: Number(process.hrtime.bigint()) / 1e6, count: 1 });
          if (intervalMs > 0) await sleep(intervalMs);
        }
      }
      const finished = probeUntilStopped();
      function close() {
        stopped = true;
        return finished;
      }
      return register({ history, close });
    },

    async history(handle) {
      return resources.get(handle)?.history ?? [];
    },

    async close(handle) {
      const resource = resources.get(handle);
      if (!resource) return;
      // A monitor's history outlives it, so that its last probe is counted too.
      resources.set(handle, { history: resource.history, close() {} });
      await resource.close();
    },
  };

  process.on('message', ({ id, method, args }: Call) => {
    Reflect.apply(calls[method], undefined, args).then(
      (value: unknown) => process.send?.({ id, value }),
      (error: Error) => process.send?.({ id, error: error.message }),
    );
  });
  process.on('disconnect', () => process.exit());
}
