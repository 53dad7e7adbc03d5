import type { Span } from '../policy/ports.ts';

export interface ProgramSettings {
  readonly observe: boolean;
  readonly closed: 'release' | 'reject' | 'drop';
  readonly guardRange: Span | 'off';
  readonly nodeportAddresses: 'primary' | 'all' | readonly string[];
  readonly markBit: number;
}
