// Whether one backend counts as healthy, from the results of its probes. Pure.

/** A healthy backend is left out once this many of its last `WINDOW` probes have failed. */
const FAILURES_TO_FALL = 3;
const WINDOW = 5;
/** Passes in a row that bring a backend back: after its first recent fall, its second, and so on. */
const PASSES_TO_RISE = [2, 4, 8, 16];
/** Passes in a row after which a backend's falls are forgotten. */
const PASSES_TO_FORGET = 30;

export type Health =
  | { readonly state: 'new' }
  | { readonly state: 'healthy'; readonly falls: number; readonly passes: number; readonly recent: readonly boolean[] }
  | { readonly state: 'unhealthy'; readonly falls: number; readonly passes: number };

export function nextHealth(health: Health, passed: boolean): Health {
  // The first probe decides alone, so that a restarted agent does not send clients to a dead backend for seconds.
  if (health.state === 'new') return passed ? healthy(0) : unhealthy(0);
  const passes = passed ? health.passes + 1 : 0;
  if (health.state === 'unhealthy') {
    const needed = PASSES_TO_RISE[Math.min(Math.max(health.falls, 1), PASSES_TO_RISE.length) - 1];
    return passes === needed ? healthy(health.falls) : { ...health, passes };
  }
  const recent = [...health.recent, passed].slice(-WINDOW);
  if (recent.filter((ok) => !ok).length >= FAILURES_TO_FALL) return unhealthy(health.falls + 1);
  return { state: 'healthy', falls: passes >= PASSES_TO_FORGET ? 0 : health.falls, passes, recent };
}

function healthy(falls: number): Health {
  return { state: 'healthy', falls, passes: 0, recent: [] };
}

function unhealthy(falls: number): Health {
  return { state: 'unhealthy', falls, passes: 0 };
}
