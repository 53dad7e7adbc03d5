import { type Logger, pino } from 'pino';
import type { Settings } from '../model/settings.ts';

export function openLog({ logLevel, nodeName }: Settings): Logger {
  return pino({ level: logLevel, base: { node: nodeName }, timestamp: pino.stdTimeFunctions.isoTime });
}
