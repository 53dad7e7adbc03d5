import type { Logger } from 'pino';
import type { HostFacts } from '../model/host.ts';
import type { Clock } from '../util/clock.ts';
import { messageOf } from '../util/errors.ts';
import { run } from '../util/exec.ts';
import { sameData } from '../util/same-data.ts';
import { sleep } from '../util/wait.ts';
import type { CniCache } from './cni-cache.ts';
import { IPVS_LINK, linkNames, readAddresses } from './links.ts';
import { hostListeners } from './proc.ts';

const FAST_POLL_MS = 1000;
const SLOW_POLL_MS = 10_000;

/** Polls the host. A fact keeps its identity until it changes, so `!==` finds a change. */
export class HostWatcher {
  readonly #cni: CniCache;
  readonly #log: Logger;
  readonly #changed: () => void;
  readonly #exec: typeof run;
  #facts: HostFacts = {
    listeners: [],
    addresses: [],
    uplinkAddresses: [],
    uplinks: [],
    sandboxes: [],
    ipvsAddresses: undefined,
  };
  #listenersMatter = false;

  constructor(cni: CniCache, log: Logger, changed: () => void, exec = run) {
    this.#exec = exec;
    this.#cni = cni;
    this.#log = log;
    this.#changed = changed;
  }

  get facts(): HostFacts {
    return this.#facts;
  }

  /** Reading every socket is slow on a busy node, so it is done only while a claim depends on it. */
  async watchListeners(matter: boolean, now: boolean): Promise<void> {
    this.#listenersMatter = matter;
    if (matter && now) this.#learn('listeners', await hostListeners());
  }

  readSandboxes(): void {
    this.#learn('sandboxes', this.#cni.read());
  }

  async readIpvs(): Promise<void> {
    try {
      this.#learn(
        'ipvsAddresses',
        linkNames().has(IPVS_LINK) ? (await readAddresses(this.#exec)).ipvs.sort() : undefined,
      );
    } catch (error) {
      if (this.#facts.ipvsAddresses !== undefined) return;
      this.#log.warn(`cannot tell kube-ipvs0's addresses from the node's (${messageOf(error)}); install iproute2`);
      this.#learn('ipvsAddresses', []);
    }
  }

  async run(signal: AbortSignal, clock?: Clock): Promise<void> {
    for (let waited = FAST_POLL_MS; !signal.aborted; waited += FAST_POLL_MS) {
      await sleep(FAST_POLL_MS, signal, clock);
      this.readSandboxes();
      if (waited % SLOW_POLL_MS !== 0) continue;
      await this.readIpvs();
      await this.watchListeners(this.#listenersMatter, true);
    }
  }

  #learn<K extends keyof HostFacts>(fact: K, value: HostFacts[K]): void {
    if (sameData(this.#facts[fact], value)) return;
    this.#facts = { ...this.#facts, [fact]: value };
    this.#changed();
  }
}
