// Kubelet can keep an old address in the Node object after DHCP has changed it. This finds the new one.
import { canonicalCidr, FAMILIES, type Family, familyOf, Networks } from '../model/addresses.ts';
import { isLinkLocal, type LinkAddress } from './links.ts';

export class Uplink {
  readonly #defaultLink: (family: Family) => string | undefined;
  /** Where an address of the Node was last seen. */
  readonly #links = new Map<Family, string>();

  constructor(defaultLink: (family: Family) => string | undefined) {
    this.#defaultLink = defaultLink;
  }

  /** In each family: the Node's addresses that the host has, or else those that replaced them. */
  addresses(ofNode: readonly string[], ofHost: readonly LinkAddress[]): string[] {
    return FAMILIES.flatMap((family) => {
      const listed = ofNode.filter((address) => familyOf(address) === family);
      const own = ofHost.filter(({ address, temporary }) => familyOf(address) === family && !temporary);
      const held = own.filter(({ address }) => listed.includes(address));
      if (held[0] !== undefined) this.#links.set(family, held[0].link);
      const found = held.length > 0 || listed.length === 0 ? held : this.#replacements(family, listed, own);
      return found.map(({ address }) => address);
    });
  }

  /** The default route is the last resort, since it may lead over a backup link that should expose nothing. */
  #replacements(family: Family, listed: readonly string[], own: readonly LinkAddress[]): readonly LinkAddress[] {
    const sameSubnet = ({ address, prefix }: LinkAddress): boolean => {
      const subnet = new Networks([canonicalCidr(`${address}/${prefix}`) ?? address]);
      return listed.some((old) => subnet.has(old));
    };
    const link = this.#links.get(family) ?? own.find(sameSubnet)?.link ?? this.#defaultLink(family);
    const onLink = own.filter((one) => one.link === link && !isLinkLocal(one.address));
    const likeliest = [onLink.filter(sameSubnet), onLink.filter(({ dynamic }) => dynamic)];
    return likeliest.find((addresses) => addresses.length > 0) ?? onLink;
  }
}
