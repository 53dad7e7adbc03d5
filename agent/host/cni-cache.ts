// libcni keeps one file per pod sandbox, and files from before a reboot stay until kubelet tears theirs down.
// File times cannot tell the two apart, since these boxes may have no clock. A sandbox's host-side link
// can: it does not survive a reboot. For a file that names no link, we remember which files we have seen.

import { type FSWatcher, readdirSync, readFileSync, statSync, watch } from 'node:fs';
import { join } from 'node:path';
import * as v from 'valibot';
import { addressesIn, isLoopback } from '../model/addresses.ts';
import type { KnownCniFiles, Sandbox } from '../model/host.ts';
import { orNothing } from '../util/errors.ts';
import { linkNames } from './links.ts';

const CacheFile = v.pipe(
  v.string(),
  v.parseJson(),
  v.object({
    ifName: v.optional(v.string(), 'eth0'),
    cniArgs: v.array(v.tuple([v.string(), v.string()])),
    result: v.object({
      interfaces: v.nullish(v.array(v.object({ name: v.string(), sandbox: v.optional(v.string()) })), []),
      ips: v.array(v.object({ address: v.string() })),
    }),
  }),
);

interface SandboxFile {
  readonly sandbox: Sandbox;
  readonly hostLinks: readonly string[];
}

export class CniCache {
  readonly #directory: string;
  /** By file name, time and size. Missing for a file of no use. */
  #files = new Map<string, SandboxFile | undefined>();
  #earlier: ReadonlySet<string>;

  /** With nothing remembered, whatever is there already could be from any boot. */
  constructor(directory: string, remembered: KnownCniFiles | undefined, rebooted: boolean) {
    this.#directory = directory;
    this.#scan();
    this.#earlier = new Set(
      remembered === undefined ? this.#linkless() : rebooted ? remembered.seen : remembered.fromEarlierBoots,
    );
  }

  get memory(): KnownCniFiles {
    const seen = this.#linkless();
    return { seen, fromEarlierBoots: seen.filter((id) => this.#earlier.has(id)) };
  }

  /** Missing if the folder cannot be watched. */
  watch(changed: () => void): FSWatcher | undefined {
    return orNothing(() => watch(this.#directory, changed).on('error', changed));
  }

  /** The sandboxes made during this boot. */
  read(): Sandbox[] {
    this.#scan();
    const links = this.#files.size > 0 ? linkNames() : new Set<string>();
    return [...this.#files].flatMap(([id, file]) => {
      if (file === undefined) return [];
      const current =
        file.hostLinks.length > 0 ? file.hostLinks.every((link) => links.has(link)) : !this.#earlier.has(id);
      return current ? [file.sandbox] : [];
    });
  }

  #linkless(): string[] {
    return [...this.#files].filter(([, file]) => file?.hostLinks.length === 0).map(([id]) => id);
  }

  /** Files come and go, and may be half-written, while we look. */
  #scan(): void {
    const files = new Map<string, SandboxFile | undefined>();
    for (const name of orNothing(() => readdirSync(this.#directory).sort()) ?? []) {
      const path = join(this.#directory, name);
      const stat = orNothing(() => statSync(path));
      if (!stat?.isFile()) continue;
      const id = `${name} ${stat.mtimeMs} ${stat.size}`;
      files.set(id, this.#files.has(id) ? this.#files.get(id) : orNothing(() => parseFile(readFileSync(path, 'utf8'))));
    }
    this.#files = files;
  }
}

function parseFile(text: string): SandboxFile | undefined {
  const { ifName, cniArgs, result } = v.parse(CacheFile, text);
  const args = new Map(cniArgs);
  const [namespace, name] = [args.get('K8S_POD_NAMESPACE'), args.get('K8S_POD_NAME')];
  const addresses = addressesIn(result.ips.map(({ address }) => address.split('/')[0])).filter(
    (address) => !isLoopback(address),
  );
  // A sandbox also has files for its loopback link and, with Multus, its other networks.
  if (ifName !== 'eth0' || namespace === undefined || name === undefined || addresses.length === 0) return undefined;
  return {
    sandbox: { namespace, name, uid: args.get('K8S_POD_UID') ?? '', addresses },
    hostLinks: result.interfaces.filter(({ name, sandbox }) => !sandbox && name !== ifName).map(({ name }) => name),
  };
}
