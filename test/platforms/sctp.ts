/** Whole SCTP associations. Both ends are namespaces inside the guest, since many machines have no SCTP sockets. */
import { expect, onTestFinished, test } from 'vitest';
import { addressCommands, routeCommands } from '../../agent/demo/network/topology.ts';
import { endpointSlices, FAMILIES, LISTEN, linkAddresses, podAddresses, service } from '../support/index.ts';
import { PORTS } from '../support/traffic.ts';
import { GUEST_INDEX } from './guest/node.ts';

const DIAMETER = 3868;
// Ten seconds of the control's replies, in which a silenced association retransmits three times.
const RETRANSMISSIONS = 50;

export function testSctp(site) {
  const { cluster, node } = site;
  const pod = { name: 'core', addresses: podAddresses(GUEST_INDEX, 9), node };
  const dial = (role, family, port) =>
    `ip netns exec caller perl /srv/echo.pl ${role} sctp ${node.addresses[family]} ${port}`;
  const ask = (family, port) => node.machine.sh(dial('ask', family, port));
  const ports = (nodePort) => [{ name: 'diameter', protocol: 'SCTP', port: DIAMETER, targetPort: DIAMETER, nodePort }];

  async function hold(family, port) {
    await expect.poll(() => ask(family, port), { message: `${family} port ${port}` }).toBe('core');
    const caller = await node.machine.start(dial('hold', family, port));
    onTestFinished(() => caller.stop());
    const replies = async () => (await caller.lines()).filter((line) => line === 'core').length;
    await expect.poll(replies).toBeGreaterThan(0);
    return { name: `${family} port ${port}`, replies };
  }

  test('SCTP associations work on NodePorts and requested ports, and end when those close', async () => {
    await addEnds(node, pod);
    const closing = [
      service('cluster', { ports: ports(30131), annotations: { [PORTS]: `diameter=${DIAMETER}` } }),
      service('local', { ports: ports(30132), spec: { externalTrafficPolicy: 'Local' } }),
    ];
    const staying = service('staying', { ports: ports(30133) });
    await site.add([...closing, staying].flatMap((each) => [each, ...endpointSlices(each, [pod])]));
    onTestFinished(() => site.reset());
    const targets = FAMILIES.flatMap((family) => [30131, 30132, DIAMETER].map((port) => [family, port]));
    const associations = [];
    for (const [family, port] of targets) associations.push(await hold(family, port));
    const control = await hold('IPv4', 30133);
    const tally = () => Promise.all(associations.map(async ({ name, replies }) => `${name}: ${await replies()}`));

    for (const each of closing) await cluster.annotate(each, { [LISTEN]: 'there' });

    for (const [family, port] of targets) await expect.poll(() => ask(family, port)).not.toBe('core');
    const [atClosing, controlAtClosing] = [await tally(), await control.replies()];
    await expect.poll(control.replies, { interval: 2000 }).toBeGreaterThan(controlAtClosing + RETRANSMISSIONS);
    expect(await tally()).toEqual(atClosing);
  });
}

/** A pod on the node's bridge, and a caller outside on the node's link lan1. */
async function addEnds(node, pod) {
  const ends = [
    { name: 'core', link: 'pod9', addresses: pod.addresses, gateway: podAddresses(GUEST_INDEX, 1) },
    { name: 'caller', link: 'lan1', addresses: linkAddresses(1, 2), gateway: linkAddresses(1, 1) },
  ];
  for (const { name, link, addresses, gateway } of ends) {
    await node.configure([`netns add ${name}`, `link add ${link} up type veth peer name eth0 netns ${name}`]);
    const everywhere = { IPv4: '0.0.0.0/0', IPv6: '::/0' };
    await node.configure(
      ['link set eth0 up', ...addressCommands(addresses, 'eth0'), ...routeCommands(everywhere, gateway)],
      name,
    );
  }
  await node.configure(['link set pod9 master cni0', ...addressCommands(linkAddresses(1, 1), 'lan1')]);
  for (const address of Object.values(pod.addresses)) {
    await node.serve(`ip netns exec core perl /srv/echo.pl serve sctp ${address} ${DIAMETER} core`);
  }
}
