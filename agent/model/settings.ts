import type { ApiLocation } from '../cluster/api/credentials.ts';
import type { ProgramSettings } from '../dataplane/render/program.ts';
import type { PolicySettings } from './decisions.ts';

export const MODES = ['enforce', 'observe', 'off'] as const;
export type Mode = (typeof MODES)[number];

export interface HttpAddress {
  /** Missing for every address. */
  readonly host?: string;
  readonly port: number;
}

/** The flags of `poolport run`, parsed. Durations are in milliseconds. */
export interface Settings extends PolicySettings, ApiLocation, Omit<ProgramSettings, 'observe'> {
  readonly nodeName: string;
  readonly manifests?: string;
  readonly stateDir: string;
  readonly httpAddress: HttpAddress;
  readonly mode: Mode;
  readonly stableAddresses: boolean;
  readonly cniCacheDir: string;
  readonly watchTimeout: number;
  readonly auditInterval: number;
  readonly guardTimeout: number;
  readonly logLevel: string;
}
