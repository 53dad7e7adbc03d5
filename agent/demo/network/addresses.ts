/** The sandbox's address plan. Everything outside the cluster comes from the ranges reserved for documentation. */

export type Family = 'IPv4' | 'IPv6';
export type DualStack = Readonly<Record<Family, string>>;

export const FAMILIES: readonly Family[] = ['IPv4', 'IPv6'];
export const PREFIX_LENGTH = { IPv4: 24, IPv6: 64 } as const;
export const CLUSTER_CIDRS: DualStack = { IPv4: '10.244.0.0/16', IPv6: 'fd00:244::/32' };
export const SERVICE_CIDRS: DualStack = { IPv4: '10.96.0.0/16', IPv6: 'fd00:96::/112' };

/** The link that all nodes and clients share. */
export const lanAddresses = (host: number): DualStack => ({ IPv4: `192.0.2.${host}`, IPv6: `2001:db8::${host}` });

export const podAddresses = (node: number, pod: number): DualStack => ({
  IPv4: `10.244.${node}.${pod}`,
  IPv6: `fd00:244:${node}::${pod}`,
});

export const podCidrs = (node: number): DualStack => ({ IPv4: `10.244.${node}.0/24`, IPv6: `fd00:244:${node}::/64` });

/** The isolated process itself: the default gateway, which forwards nothing, and the API server's address. */
export const GATEWAY = lanAddresses(1);
