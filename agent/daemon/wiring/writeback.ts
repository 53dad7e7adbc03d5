import type { ApiClient } from '../../cluster/api/client.ts';
import { ApiWriter } from '../../writeback/api-writer.ts';
import type { DaemonContext } from '../context.ts';

export function openWriter({ metrics, ...context }: DaemonContext, client: ApiClient): ApiWriter {
  return new ApiWriter({
    ...context,
    client,
    wrote(kind, result) {
      metrics.apiWrites.inc({ kind, result });
      if (kind === 'report') metrics.reportFailing.set(Number(result === 'failure'));
    },
  });
}
