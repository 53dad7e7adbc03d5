// What one object may ask for. Past a limit it is refused with a diagnostic. docs/reference.md states them.

/** Items in one annotation, or in one list of a PortPolicy. */
export const MAX_ITEMS = 1000;
export const MAX_TIERS = 16;
/** A Service's external and load-balancer IPs, times its ports. */
export const MAX_EXTERNAL_PORTS = 10_000;
/** A Service's backends. Ports with the same endpoints count them once. */
export const MAX_BACKENDS = 20_000;
/** TCP ports of a Service whose health check names none. */
export const MAX_PROBED_PORTS = 16;
export const MAX_PROBES_PER_SERVICE = 100;
export const MAX_PROBES_PER_NODE = 500;
