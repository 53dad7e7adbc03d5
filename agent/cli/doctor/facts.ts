// What doctor looks at. Each fact is read once, and one that cannot be read costs only the checks that need it.
import { readFileSync } from 'node:fs';
import type { V1Node } from '@kubernetes/client-node';
import { ApiClient } from '../../cluster/api/client.ts';
import { slimNode } from '../../cluster/slim.ts';
import type { ProgramSettings } from '../../dataplane/render/rules/phrases.ts';
import type { Node } from '../../model/objects.ts';
import type { ApiLocation, PolicySettings } from '../../model/settings.ts';
import type { Status } from '../../model/status.ts';
import { messageOf } from '../../util/errors.ts';
import { run } from '../../util/exec.ts';
import { askAgent } from '../ask-agent.ts';
import { Ruleset } from './ruleset.ts';

export interface AgentFlags extends PolicySettings, ApiLocation, Omit<ProgramSettings, 'observe'> {
  readonly nodeName?: string;
  readonly stateDir: string;
  readonly manifests?: string;
}

export interface Link {
  readonly ifname: string;
  readonly addr_info?: readonly { readonly local?: string; readonly scope?: string }[];
}

export class Facts {
  /** The running agent's own values, where it tells them. */
  readonly flags: AgentFlags;
  /** Or why it could not be asked. */
  readonly agent: Status | string;
  readonly ruleset = once(() => Ruleset.read());
  readonly links = once(async (): Promise<Link[]> => JSON.parse(await run('ip', ['-json', 'address'])));
  readonly client = once(() => this.#connect());
  /** Missing when there is no Node of that name. */
  readonly node = once(() => this.#readNode());
  readonly manifests = once(async () =>
    (await import('../../fleet/load.ts')).load({ filename: [this.flags.manifests ?? ''] }),
  );

  static async gather(flags: AgentFlags): Promise<Facts> {
    return new Facts(flags, await askAgent(flags.stateDir).catch(messageOf));
  }

  private constructor(flags: AgentFlags, agent: Status | string) {
    this.agent = agent;
    if (typeof agent === 'string') this.flags = flags;
    else {
      const { node: nodeName, markBit, nodeportAddresses, guard } = agent;
      this.flags = { ...flags, nodeName, markBit, nodeportAddresses, guardRange: guard.range ?? 'off' };
    }
  }

  get ports(): Status['ports'] {
    return typeof this.agent === 'string' ? [] : this.agent.ports;
  }

  /** Those that clients can reach. IPVS's link holds Services' addresses, not the node's. */
  async addresses(): Promise<string[]> {
    return (await this.links())
      .filter(({ ifname }) => ifname !== 'kube-ipvs0')
      .flatMap(({ addr_info = [] }) => addr_info)
      .flatMap(({ local, scope }) => (local && scope !== 'host' && scope !== 'link' ? local : []));
  }

  async #connect(): Promise<ApiClient> {
    const { kubeconfig, apiServer } = this.flags;
    if (kubeconfig || apiServer || process.env.KUBERNETES_SERVICE_HOST) return ApiClient.connect(this.flags);
    throw new Error("this is not the agent's pod; pass the agent's --kubeconfig, --api-server or --manifests");
  }

  async #readNode(): Promise<Node | undefined> {
    const { nodeName, manifests } = this.flags;
    if (!nodeName) throw new Error("the node's name is unknown; pass --node-name");
    if (manifests) return (await this.manifests()).nodes.get(nodeName);
    // The agent may list nodes, but not get one.
    const query = { fieldSelector: `metadata.name=${nodeName}` };
    const { items } = await (await this.client()).json<{ items?: V1Node[] }>('/api/v1/nodes', { query });
    return items?.map(slimNode)[0];
  }
}

/** The tables of iptables-legacy, whose rules nft cannot show. */
export function legacyTables(): string[] {
  const names = ['ip', 'ip6'].flatMap((family) => readProc(`net/${family}_tables_names`)?.split('\n') ?? []);
  return [...new Set(names.filter(Boolean))].sort();
}

export function readProc(path: string): string | undefined {
  try {
    return readFileSync(`/proc/${path}`, 'utf8').trim();
  } catch {
    return undefined;
  }
}

function once<T>(read: () => Promise<T>): () => Promise<T> {
  let reading: Promise<T> | undefined;
  return () => {
    reading ??= read();
    return reading;
  };
}
