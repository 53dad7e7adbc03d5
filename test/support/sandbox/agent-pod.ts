import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import type { Daemon, Environment } from '../../../agent/demo/daemon.ts';
import type { Namespace } from '../../../agent/demo/network/namespace.ts';
import { packageFile } from '../../../agent/demo/package-files.ts';
import { AgentHttp } from './agent-http.ts';
import type { AgentAccess } from './cluster.ts';

const SECRETS_MOUNT = '/run/secrets/kubernetes.io/serviceaccount';

// What a pod would see: its ServiceAccount's files, and the boot ID of its own node.
const ENTER_POD = `
  mount --make-rslave /run &&
  mount --bind "$1" ${SECRETS_MOUNT} &&
  mount --bind "$2" /proc/sys/kernel/random/boot_id &&
  shift 2 && exec "$@"`;

// As in the DaemonSet, plus the right to read the program: under sudo it may be in another user's private home.
const CAPABILITIES = ['net_admin', 'dac_read_search'];

export interface AgentOptions {
  readonly flags?: readonly string[];
  readonly env?: Environment;
  /** The path of another build than this one. */
  readonly program?: string;
  /** A folder whose programs come before the real ones on the agent's PATH. */
  readonly pathPrefix?: string;
  /** In place of the DaemonSet's, such as `net_admin`. */
  readonly capabilities?: readonly string[];
}

/** The built program. The variable lets a long run keep its own copy while the checkout is rebuilt. */
export const poolportPath = (): string => process.env.SANDBOX_POOLPORT ?? packageFile('dist/poolport.js');

/** What the DaemonSet gives to the agent of one node: its folders, its credentials and its capabilities. */
export class AgentPod extends AgentHttp {
  readonly node: Namespace;
  readonly stateDir: string;
  readonly cniCacheDir: string;
  readonly secretsDir: string;
  readonly #bootIdFile: string;

  constructor(node: Namespace, dir: string) {
    super(node.addresses.IPv4);
    this.node = node;
    this.stateDir = join(dir, 'state');
    this.cniCacheDir = join(dir, 'cni-results');
    this.secretsDir = join(dir, 'secrets');
    this.#bootIdFile = join(dir, 'boot-id');
    for (const path of [this.stateDir, this.cniCacheDir, this.secretsDir, SECRETS_MOUNT]) {
      mkdirSync(path, { recursive: true });
    }
    this.newBootId();
  }

  get bootId(): string {
    return readFileSync(this.#bootIdFile, 'utf8').trim();
  }

  newBootId(): void {
    writeFileSync(this.#bootIdFile, `${crypto.randomUUID()}\n`);
  }

  /** Starts the real `poolport run`. */
  run(access: AgentAccess, options: AgentOptions): Daemon {
    const { flags = [], env, program = poolportPath(), pathPrefix, capabilities = CAPABILITIES } = options;
    const folders = ['--state-dir', this.stateDir, '--cni-cache-dir', this.cniCacheDir];
    const command = [program, 'run', '--node-name', this.node.name, ...folders, ...access.flags, ...flags];
    const enterPod = ['sh', '-c', ENTER_POD, 'agent', this.secretsDir, this.#bootIdFile];
    const confine = ['setpriv', '--no-new-privs', `--bounding-set=${['-all', ...capabilities].join(',+')}`];
    return this.node.start([...enterPod, ...confine, ...command], {
      name: 'poolport',
      env: { ...programEnvironment(pathPrefix), ...access.env, ...env },
    });
  }
}

/** The program's first line finds `node` on the PATH. Make that the one that runs this process. */
export function programEnvironment(pathPrefix?: string): Environment {
  const path = [pathPrefix, dirname(process.execPath), process.env.PATH];
  return { PATH: path.filter(Boolean).join(delimiter), KUBECONFIG: undefined };
}
