import { podClaims, serviceClaims } from '../../agent/policy/claims.ts';
import { longAnnotations } from '../support/hostile-text.ts';
import { ANNOTATIONS, podRecord, serviceRecord } from '../support/records.ts';

/** Every parser on the same hostile text. Linear time shows as four times the time for four times the length. */
export function parsers(_fleet, record) {
  for (const kibibytes of [64, 256]) {
    const times = longAnnotations(kibibytes * 1024).map(([, text]) => {
      const annotations = Object.fromEntries(Object.values(ANNOTATIONS).map((key) => [key, text]));
      const before = performance.now();
      serviceClaims(serviceRecord('web', annotations));
      podClaims(podRecord('web', annotations));
      return performance.now() - before;
    });
    record(`parsing ${kibibytes} KiB in every annotation`, 'poolport', 'ms', ...times);
  }
}
