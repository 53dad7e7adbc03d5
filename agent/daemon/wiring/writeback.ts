import type { ApiClient } from '../../cluster/api/client.ts';
import { ApiWriter } from '../../writeback/api-writer.ts';
import type { DaemonContext } from '../context.ts';

export function openWriter({ settings, log, metrics }: DaemonContext, client: ApiClient): ApiWriter {
  return new ApiWriter({ client, settings, log, wrote: (kind, result) => metrics.apiWrites.inc({ kind, result }) });
}
