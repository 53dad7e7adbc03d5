// An edge node also runs a VPN, QoS rules, sshd and other people's Services. They must not notice the agent.
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { expectWarning } from '../support/api-records.ts';
import { portmap } from '../support/cni.ts';
import {
  ECHO_PORT,
  FAMILIES,
  LISTEN,
  nodeObject,
  podObject,
  Sandbox,
  SERVICE_CIDRS,
  service,
  tcpAndUdp,
  UDP,
  useSandbox,
} from '../support/index.ts';
import { untilSaved, useSite } from '../support/site.ts';
import {
  answers,
  distinct,
  expectAnswers,
  holdFlows,
  PORTS,
  RANGES,
  seenAs,
  TCP_ONLY,
  TOPOLOGY,
} from '../support/traffic.ts';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const { edge, control, pod: web, agent, expose, exposePort } = await useSite(sandbox, 'iptables');
const [shop, balancer] = await Promise.all(
  ['shop', 'balancer'].map((name) => edge.addPod(name, { ports: [ECHO_PORT, 10005] })),
);
const stranger = await sandbox.addClient('stranger');
const ONCE = { count: 1 };
const own = [edge.ip, edge.ip6];

async function addTable(name, body) {
  await edge.nft(`table inet ${name} { ${body} }`);
  onTestFinished(() => edge.nft(`delete table inet ${name}`));
  return async (set) => /elements = \{ ([^}]*) \}/.exec(await edge.nft(`list set inet ${name} ${set}`))?.[1];
}

async function listenOnEdge(ports, protocol) {
  onTestFinished((await edge.listen(ports, { name: 'host', protocol })).close);
}

const hostPorts = (hostPort) => ['TCP', 'UDP'].map((protocol) => ({ containerPort: ECHO_PORT, hostPort, protocol }));
const mappings = (hostPort) => ['tcp', 'udp'].map((protocol) => ({ hostPort, containerPort: ECHO_PORT, protocol }));
const request = (port, name = 'shop') =>
  cluster.expose(service(name, { ports: tcpAndUdp(30070), annotations: { [PORTS]: `80=${port}` } }), [shop]);
const onOwnAddresses = (port, options = {}) =>
  expose(
    service('balanced', { type: 'LoadBalancer', ports: tcpAndUdp(30080, port), loadBalancerIPs: own, ...options }),
  );
const serviceLbPod = (port, options) =>
  podObject(balancer, {
    labels: {
      'svccontroller.k3s.cattle.io/svcname': 'balanced',
      'svccontroller.k3s.cattle.io/svcnamespace': 'default',
    },
    ports: hostPorts(port),
    ...options,
  });

describe('shared fields', () => {
  test("a VPN's packets keep their mark and their source port", async () => {
    await agent.start();
    const seen = await addTable(
      'vpn',
      `set marks { typeof meta mark; flags dynamic; };
       chain tunnel { type route hook output priority -300; udp sport 51820 meta mark set 0x1bd00; };
       chain leaving { type filter hook postrouting priority 300; udp sport 51820 add @marks { meta mark }; };`,
    );
    onTestFinished((await client.listen(51820)).close);
    for (const address of [client.ip, client.ip6])
      expect(await edge.probe(address, 51820, { ...UDP, sourcePort: 51820 })).toMatchObject({ clientPort: 51820 });
    expect(await seen('marks')).toBe('0x0001bd00');
  });

  test.each([
    ['1:10', '0x00000300'],
    ['none', '0x00000000'],
  ])(
    'forwarded ports work under priority %s and ct mark %s, which other chains find unchanged',
    async (priority, mark) => {
      const annotations = { [PORTS]: '80=81', [RANGES]: '10000-10010/tcp, 10000-10010/udp' };
      await cluster.expose(service('sticky', { ports: tcpAndUdp(30080), annotations }), [shop]);
      await request(82);
      await agent.start();
      await expectAnswers(client, edge, 82, 'shop', ONCE);
      const ours = 'meta l4proto { tcp, udp } ct original proto-dst { 81, 82, 10005 } ct state new';
      const chain = (hook, order, action, type = 'filter') =>
        `chain ${type}_${hook}${Math.abs(order)} { type ${type} hook ${hook} priority ${order}; ${ours} ${action}; };`;
      const record = 'add @priorities { meta priority } add @marks { ct mark }';
      // NAT chains at any priority, and filter chains on both sides of NAT.
      const chains = ['prerouting', 'output'].flatMap((hook) => [
        chain(hook, -150, `meta priority set ${priority} ct mark set ${mark}`),
        ...[-101, -98].map((order) => chain(hook, order, record)),
        ...[-110, -100, -99].map((order) => chain(hook, order, record, 'nat')),
      ]);
      const seen = await addTable(
        'qos',
        `set priorities { typeof meta priority; flags dynamic; }; set marks { typeof ct mark; flags dynamic; };
       ${chains.join('')}`,
      );

      for (const port of [81, 82, 10005])
        for (const from of [client, edge]) expect(await answers(from, edge, port)).toEqual(['shop']);
      expect([await seen('priorities'), await seen('marks')]).toEqual([priority, mark]);
    },
  );

  test("where the uplink is a bridge, pods that call a Local Service's ClusterIP keep their address", async () => {
    const addresses = FAMILIES.map((family) => `${edge.addresses[family]}/${family === 'IPv4' ? 24 : 64}`);
    const moveTo = async (from, to) => {
      await edge.configure([
        ...addresses.flatMap((address) => [
          `address delete ${address} dev ${from}`,
          `address add ${address} dev ${to}`,
        ]),
        ...FAMILIES.map((family) => `route replace ${control.podCidrs[family]} via ${control.addresses[family]}`),
      ]);
    };
    const routes = await Promise.all(['-4', '-6'].map((family) => edge.run('ip', family, 'route', 'show', 'default')));
    const restoreDefault = (link) =>
      edge.configure(routes.map((route) => `route replace ${route.trim().replace('eth0', link)}`));
    const [{ address: mac }] = JSON.parse(await edge.run('ip', '-json', 'link', 'show', 'eth0'));
    await edge.configure([`link add br0 address ${mac} up type bridge mcast_snooping 0`, 'link set eth0 master br0']);
    await moveTo('eth0', 'br0');
    await restoreDefault('br0');
    onTestFinished(async () => {
      await moveTo('br0', 'eth0');
      await edge.configure(['link delete br0']);
      await restoreDefault('eth0');
    });
    const options = {
      ports: tcpAndUdp(30080),
      annotations: { [PORTS]: '80=81' },
      spec: { externalTrafficPolicy: 'Local' },
    };
    const [IPv4, IPv6] = (await cluster.api.get(await expose(service('local', options)))).spec.clusterIPs;
    await agent.start();

    await expectAnswers(shop, edge, 81, 'web', ONCE);
    expect(await seenAs(shop, { addresses: { IPv4, IPv6 } }, 80)).toEqual([shop.ip, shop.ip6]);
    expect(await seenAs(shop, edge, 81)).toEqual([shop.ip, shop.ip6]);
  });
});

describe("the node's own process on a protected port", () => {
  test.each(['reject', 'drop'])('stays reachable with --closed=%s, and under boot.nft', async (action) => {
    await listenOnEdge([22, 10250], 'tcp');
    // kube-proxy may still have rules for the last test's Service.
    for (const port of [22, 10250]) await expectAnswers(client, edge, port, 'host', TCP_ONLY);
    const sessions = await Promise.all([22, 10250].map((port) => holdFlows(client, edge, port, 'host', ['tcp'])));
    const elsewhere = { [LISTEN]: 'bar' };
    const ports = [22, 10250].map((port) => ({ name: `p${port}`, port, nodePort: 30000 + (port % 1000) }));
    await onOwnAddresses(22, { ports, annotations: elsewhere });
    await cluster.apply(serviceLbPod(10250, { status: { phase: 'Pending' } }));
    await expectAnswers(client, edge, 22, 'web', TCP_ONLY);
    const ofService = await holdFlows(client, edge, 22, 'web', ['tcp']);
    const expectHost = async () => {
      for (const port of [22, 10250])
        for (const from of [client, edge, shop])
          expect(await answers(from, edge, port, { ...ONCE, ...TCP_ONLY })).toEqual(['host']);
      for (const { ask } of sessions) expect(await ask()).toEqual(['host']);
    };

    await agent.start({ flags: ['--closed', action, '--guard-range', '1-32767'] });
    await expectHost();
    expect(await ofService.ask()).not.toContain('web');

    await untilSaved(agent, 30022);
    await agent.stop();
    await edge.nft(`delete table inet poolport; include "${join(agent.stateDir, 'boot.nft')}"`);
    await expectHost();
  });
});

describe("other Services' addresses", () => {
  test.each([
    ['a LoadBalancer', {}],
    [
      'a ClusterIP Service',
      { type: 'ClusterIP', ports: tcpAndUdp(undefined, 443), loadBalancerIPs: undefined, spec: { externalIPs: own } },
    ],
  ])("a request does not take the node's address and port from %s", async (_, options) => {
    const holder = await onOwnAddresses(443, options);
    await agent.start();
    const flows = await holdFlows(client, edge, 443, 'web');

    await expectWarning(cluster, await request(443), 'PortClash', '443/tcp', 'default/balanced');
    expect(await answers(client, edge, 443)).toEqual(['web']);
    expect(await flows.ask()).toEqual(['web']);

    await cluster.delete(holder);
    await expectAnswers(client, edge, 443, 'shop');
  });

  test('loadBalancerSourceRanges hold when the Service requests its own port', async () => {
    const spec = { loadBalancerSourceRanges: [`${client.ip}/32`, `${client.ip6}/128`] };
    await onOwnAddresses(443, { spec, annotations: { [PORTS]: '443=443' } });
    // kube-proxy would drop a released connection, so a refusal shows that it is the agent that keeps the ranges.
    await agent.start({ flags: ['--closed', 'reject'] });
    expect(await agent.metric('poolport_ports', { state: 'forwarded' })).toBeGreaterThan(0);

    await expectAnswers(client, edge, 443, 'web');
    expect(await answers(stranger, edge, 443)).toEqual(['refused']);
  });

  test('a k3s Service that requests its own port wins over its ServiceLB pod, and so stays on its node', async () => {
    const annotations = { [PORTS]: '80=80', [TOPOLOGY]: 'kubernetes.io/hostname' };
    await cluster.expose(await onOwnAddresses(80, { annotations }), [web, shop]);
    await cluster.apply(serviceLbPod(80));
    onTestFinished(await portmap(balancer, mappings(80)));
    await expectAnswers(client, edge, 80, ['shop', 'web']);

    await agent.start();
    await expectAnswers(client, edge, 80, 'shop');
    expect(await (await holdFlows(client, edge, 80, 'shop')).ask()).toEqual(['shop']);
  });

  test("with --host-ports off, portmap's hostPort answers on the port of a Service that is closed here", async () => {
    await onOwnAddresses(443, { annotations: { [LISTEN]: 'bar' } });
    await cluster.apply(podObject(shop, { ports: hostPorts(443) }));
    onTestFinished(await portmap(shop, mappings(443)));
    const secondary = { addresses: edge.secondary };
    const older = await holdFlows(client, secondary, 443, 'shop');

    await agent.start({ flags: ['--host-ports', 'off'] });
    for (const address of [edge, secondary]) await expectAnswers(client, address, 443, 'shop');
    expect(await older.ask()).toEqual(['shop']);
  });

  test("an Event names the closed Service's port on which kube-proxy deletes our UDP flows", async () => {
    await onOwnAddresses(443, { annotations: { [LISTEN]: 'bar' } });
    await agent.start();
    await expectWarning(cluster, await request(443), expect.any(String), '443/udp', 'kube-proxy');
  });

  test('a LoadBalancer that OpenYurt discards is forwarded only on a node that is no edge worker', async () => {
    const annotations = { 'svc.openyurt.io/discard': 'true', [PORTS]: '80=81' };
    await expose(service('cloud', { type: 'LoadBalancer', ports: tcpAndUdp(30080), annotations }));
    await request(82);
    await agent.start();
    await expectAnswers(client, edge, 82, 'shop', ONCE);
    expect(await answers(client, edge, 81, ONCE)).toEqual(['refused']);

    await cluster.label(edge.object, { 'openyurt.io/is-edge-worker': 'false' });
    await expectAnswers(client, edge, 81, 'web', ONCE);
  });
});

describe("the node's addresses", () => {
  test('forwarded ports follow an address that DHCP changed, though the Node object keeps the old one', async () => {
    await request(81);
    const gone = { IPv4: '192.0.2.99', IPv6: '2001:db8::99' };
    await cluster.apply(nodeObject(edge.name, { 'apps.openyurt.io/nodepool': 'foo' }, gone, edge.podCidrs));
    await agent.start();
    await expectAnswers(client, edge, 81, 'shop', ONCE);
  });

  test('a hostPort never captures a new address on kube-ipvs0, even while the agent is paused', async () => {
    await cluster.apply(podObject(shop, { ports: hostPorts(443) }));
    await listenOnEdge(443, 'tcp');
    await exposePort(30080);
    await agent.start();
    await expectAnswers(client, edge, 443, 'shop', ONCE);
    agent.pause();

    const clusterIP = { addresses: { IPv4: '10.96.200.1', IPv6: 'fd00:96::c801' } };
    const addresses = Object.values(clusterIP.addresses);
    await edge.configure([
      'link add kube-ipvs0 up type bridge',
      ...addresses.map((address) => `address add ${address} dev kube-ipvs0`),
    ]);
    onTestFinished(() => edge.configure(['link delete kube-ipvs0']));
    await client.route(SERVICE_CIDRS, edge);
    // The host's socket stands in for IPVS, which gets what no NAT rule took.
    const met = await Promise.all([client, edge, balancer].map((from) => answers(from, clusterIP, 443, TCP_ONLY)));
    expect(distinct(met.flat())).toEqual(['host']);
  });
});
