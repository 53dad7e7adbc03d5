import type { V1Pod } from '@kubernetes/client-node';
import { ApiClient, hasStatus } from '../../cluster/api/client.ts';
import { describeFailure, locate } from '../../cluster/api/locate.ts';
import { Reflector } from '../../cluster/api/reflector.ts';
import type { Span } from '../../model/ports.ts';
import type { ApiLocation } from '../../model/settings.ts';
import { Fatal, messageOf } from '../../util/errors.ts';
import { count } from '../../util/text.ts';
import { Backoff, sleep, Wakeup } from '../../util/wait.ts';
import { currentNamespace } from '../namespace.ts';
import { complain, print } from '../terminal.ts';
import { endpointsOf, type PublishedEndpoint } from './endpoints.ts';
import { type Format, format } from './formats.ts';
import { reload, replaceFile } from './output.ts';

export interface PublishedOptions extends ApiLocation, Format {
  readonly selector?: string;
  readonly port?: string;
  readonly namespace?: string;
  readonly allNamespaces: boolean;
  readonly watch: boolean;
  readonly file?: string;
  readonly reload?: string;
  readonly publishRange: Span | 'off';
}

/** A rollout changes many pods at once, and each reload costs the balancer a process. */
const REST_MS = 250;

interface Pods {
  readonly client: ApiClient;
  readonly path: string;
  readonly query: { readonly labelSelector?: string };
  slim(pod: V1Pod): PublishedEndpoint[];
}

export async function published(options: PublishedOptions): Promise<void> {
  const { port, publishRange } = options;
  if (publishRange === 'off') throw new Fatal("--publish-range is off; set it to the agents' range", 2);
  if (options.reload && !options.file) throw new Fatal('--reload follows a write of --file; pass that too', 2);
  if (options.output === 'haproxy' && !port) throw new Fatal('a backend serves one port; name it with --port', 2);

  const location = locate(options);
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? (await currentNamespace(options)));
  const pods: Pods = {
    client: await ApiClient.connect(location),
    path: namespace ? `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods` : '/api/v1/pods',
    query: { labelSelector: options.selector },
    slim: (pod) => endpointsOf(pod, { port, publishRange }),
  };
  if (options.watch) return follow(pods, options);

  const byPod = await list(pods);
  await deliver(format(byPod.flat(), options), options);
  if (byPod.flat().some(({ protocol }) => protocol === 'tcp' || options.output !== 'haproxy')) return;
  const matched = `${count(byPod.length, 'pod')} matched in ${namespace ? `namespace ${namespace}` : 'any namespace'}`;
  const wanted = `${options.output === 'haproxy' ? 'TCP ' : ''}port${port ? ` ${port}` : ''}`;
  complain(byPod.length === 0 ? matched : `${matched}, but none is ready with a published ${wanted}`);
}

async function list({ client, path, query, slim }: Pods): Promise<PublishedEndpoint[][]> {
  const byPod: PublishedEndpoint[][] = [];
  try {
    for await (const { items } of client.pages<V1Pod>(path, { query })) byPod.push(...items.map(slim));
  } catch (error) {
    throw new Fatal(describeFailure(error, client, 'pods'));
  }
  return byPod;
}

/** Writes nothing before the first whole list, and keeps the last output while the API server is away. */
async function follow({ client, ...pods }: Pods, options: PublishedOptions): Promise<void> {
  const stop = new AbortController();
  const { signal } = stop;
  // Not `once`: during a reload, execa ends the process on a signal that has no other listener left.
  for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => stop.abort());
  const wakeup = new Wakeup();
  let byPod: Map<string, PublishedEndpoint[]> | undefined;
  let trouble: string | undefined;

  const reflector = new Reflector<V1Pod, PublishedEndpoint[]>(client, {
    ...pods,
    replace(items) {
      byPod = new Map(items);
      wakeup.notify();
    },
    set(key, endpoints) {
      if (endpoints === undefined) byPod?.delete(key);
      else byPod?.set(key, endpoints);
      wakeup.notify();
    },
    healthy() {
      if (trouble !== undefined) complain('the API server answers again');
      trouble = undefined;
    },
    failed(error) {
      const message = describeFailure(error, client, 'pods');
      if (byPod === undefined && hasStatus(error, 401, 403)) stop.abort(new Fatal(message));
      else if (message !== trouble) complain(`${message} (the last output stays; retrying)`);
      trouble = message;
    },
  });
  const watching = reflector.run(signal);

  const backoff = new Backoff(500, 30_000);
  let delivered: string | undefined;
  while (!signal.aborted) {
    const text = byPod && format([...byPod.values()].flat(), options);
    if (text === undefined || text === delivered) {
      await wakeup.wait(signal);
      continue;
    }
    try {
      delivered = undefined;
      await deliver(text, options);
      delivered = text;
      backoff.reset();
      await sleep(REST_MS, signal);
    } catch (error) {
      complain(`${messageOf(error)} (retrying)`);
      await sleep(backoff.next(), signal);
    }
  }
  await watching;
  if (signal.reason instanceof Fatal) throw signal.reason;
}

async function deliver(text: string, options: PublishedOptions): Promise<void> {
  if (options.file === undefined) return print(text);
  await replaceFile(options.file, text);
  if (options.reload) await reload(options.reload);
}
