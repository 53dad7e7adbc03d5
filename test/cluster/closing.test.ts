// What a closed port looks like, from everywhere, in front of the real kube-proxy.
import { describe, expect, onTestFinished, test } from 'vitest';
import {
  EXTERNAL_CIDRS,
  FAMILIES,
  GATEWAY,
  LISTEN,
  request,
  Sandbox,
  service,
  tcpAndUdp,
  useSandbox,
} from '../support/index.ts';
import { sctpReaches } from '../support/sctp.ts';
import { complaints, KUBE_PROXY_MODES, PROTOCOLS, useSite } from '../support/site.ts';
import { ALLOW_FROM } from '../support/traffic.ts';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const elsewhere = { [LISTEN]: 'bar' };

describe.each(KUBE_PROXY_MODES)('beside kube-proxy in %s mode', async (mode) => {
  const { edge, control, pod, agent, answers, expose, exposePort, expectOpen, expectClosed } = await useSite(
    sandbox,
    mode,
  );
  const neighbour = await edge.addPod('neighbour', { ports: [] });

  /** Every way to reach a port of the node, with its answer. */
  async function answersFromEverywhere(port) {
    const routes = FAMILIES.flatMap((family) => [
      ...[client, neighbour, edge].flatMap((from) => [
        [from, edge.addresses[family]],
        [from, edge.secondary[family]],
      ]),
      [neighbour, edge.podGateway[family]],
      [edge, edge.podGateway[family]],
    ]);
    if (mode === 'iptables') routes.push([edge, '127.0.0.1']);
    const probes = routes.flatMap(([from, address]) =>
      PROTOCOLS.map(async (protocol) => ({
        route: `${from.name} to ${address} over ${protocol}`,
        answer: await from.ask(address, port, { protocol }),
      })),
    );
    return Promise.all(probes);
  }
  const otherThan = (expected, results) => results.filter(({ answer }) => answer !== expected);

  async function listenOnEdge(port) {
    const servers = await Promise.all(
      FAMILIES.map((f) => edge.listen(port, { name: 'host process', address: edge.addresses[f] })),
    );
    onTestFinished(() => Promise.all(servers.map((server) => server.close())));
  }

  test.each(['release', 'reject'])(
    '--closed=%s refuses on every address, from outside, a pod and the node',
    async (action) => {
      await exposePort(30080, 'bar');
      await exposePort(30081, 'foo');
      expect(otherThan('web', await answersFromEverywhere(30080))).toEqual([]);

      await agent.start({ flags: ['--closed', action] });

      expect(otherThan('refused', await answersFromEverywhere(30080))).toEqual([]);
      expect(otherThan('web', await answersFromEverywhere(30081))).toEqual([]);
    },
  );

  test('every port of a multi-port Service closes, and its ClusterIPs go on working', async () => {
    const ports = [...tcpAndUdp(30080, 80), ...tcpAndUdp(30443, 443), ...tcpAndUdp(32767, 8443)];
    const web = await expose(service('web', { ports, annotations: elsewhere }));
    await agent.start();

    for (const { nodePort } of ports) await expectClosed(nodePort);
    for (const ip of (await cluster.api.get(web)).spec.clusterIPs) {
      for (const { port, protocol } of ports) {
        for (const from of [edge, neighbour]) {
          expect(await from.ask(ip, port, { protocol: protocol.toLowerCase() })).toBe('web');
        }
      }
    }
  });

  test("a pod still reaches the same port number on another node, and a ClusterIP's port of that number", async () => {
    const web = await expose(service('web', { ports: tcpAndUdp(30080, 30080), annotations: elsewhere }));
    await agent.start();
    await expectClosed(30080);

    for (const address of [control.ip, control.ip6, ...(await cluster.api.get(web)).spec.clusterIPs]) {
      for (const from of [edge, neighbour]) expect(await from.ask(address, 30080)).toBe('web');
    }
  });

  test('SCTP ports close too', async () => {
    const withSctp = (nodePort) => [{ name: 'tcp' }, { name: 'sctp', protocol: 'SCTP', nodePort }];
    await expose(service('closed', { ports: withSctp(30080), annotations: elsewhere }));
    await expose(service('open', { ports: withSctp(30081) }));
    await agent.start();

    for (const family of FAMILIES) {
      expect(await sctpReaches(pod, client, control.addresses[family], 30080)).toBe(true);
      expect(await sctpReaches(pod, client, edge.addresses[family], 30080)).toBe(false);
      expect(await sctpReaches(pod, client, edge.addresses[family], 30081)).toBe(true);
    }
  });

  test.each([
    ['release', 'host process'],
    ['reject', 'refused'],
    ['drop', 'timeout'],
  ])('with --closed=%s and a host process on the port, a client gets: %s', async (action, expected) => {
    await exposePort(30080, 'bar');
    await exposePort(30081, 'foo');
    await listenOnEdge(30080);
    expect(await answers(edge, 30080)).toBe('web');

    await agent.start({ flags: ['--closed', action] });

    expect(await answers(edge, 30080, expected === 'timeout' ? { timeoutMs: 300 } : {})).toBe(expected);
    await expectOpen(30081);
  });

  test('on an IPVS node, release becomes reject and the log says so', async () => {
    // Its link is all that the agent knows of IPVS, and any kind of link will do.
    await edge.configure(['link add kube-ipvs0 type bridge']);
    onTestFinished(() => edge.configure(['link delete kube-ipvs0']));
    await exposePort(30080, 'bar');
    await listenOnEdge(30080);

    await agent.start();

    await expectClosed(30080);
    expect(agent.logs.map(({ msg }) => msg)).toContainEqual(expect.stringMatching(/ipvs.*reject|reject.*ipvs/i));
  });

  test('external and load-balancer IPs close to the outside, but not to the node and its pods', async () => {
    const [externalIPs, loadBalancerIPs] = [
      ['203.0.113.1', '2001:db8:113::1'],
      ['203.0.113.2', '2001:db8:113::2'],
    ];
    await client.route(EXTERNAL_CIDRS, edge);
    const options = { type: 'LoadBalancer', ports: tcpAndUdp(30080), spec: { externalIPs }, loadBalancerIPs };
    const web = await expose(service('web', { ...options, annotations: elsewhere }));
    const answersTo = async (from) => {
      const ips = [...externalIPs, ...loadBalancerIPs];
      return new Set(
        await Promise.all(ips.flatMap((ip) => PROTOCOLS.map((protocol) => from.ask(ip, 80, { protocol })))),
      );
    };
    await expect.poll(() => answersTo(client)).toEqual(new Set(['web']));

    await agent.start();

    expect(await answersTo(client)).toEqual(new Set(['refused']));
    expect(await answersTo(edge)).toEqual(new Set(['web']));
    expect(await answersTo(neighbour)).toEqual(new Set(['web']));

    await cluster.annotate(web, { [LISTEN]: 'foo' });
    await expect.poll(() => answersTo(client)).toEqual(new Set(['web']));
  });

  test("an external IP closes even on a port whose number is another Service's open NodePort", async () => {
    const external = { addresses: { IPv4: '203.0.113.1', IPv6: '2001:db8:113::1' } };
    await client.route(EXTERNAL_CIDRS, edge);
    const other = await exposePort(30081, 'foo');
    const spec = { externalIPs: Object.values(external.addresses) };
    await expose(service('web', { ports: tcpAndUdp(30080, 30081), spec, annotations: elsewhere }));
    await expect.poll(() => answers(external, 30081)).toBe('web');

    await agent.start();

    expect(await answers(external, 30081)).toBe('refused');
    await expectOpen(30081);

    // Both now close that number, and the one that reopens must not take the other with it.
    await cluster.annotate(other, elsewhere);
    await expectClosed(30081);
    await cluster.annotate(other, { [LISTEN]: 'foo' });
    await expectOpen(30081);
    expect(await answers(external, 30081)).toBe('refused');
  });

  test('a forwarded NodePort passes the guard on the addresses that are left to kube-proxy', async () => {
    await exposePort(30080, 'foo');
    await agent.start({ flags: ['--serve', 'all'] });
    expect(await agent.metric('poolport_ports', { state: 'forwarded' })).toBe(2);

    expect(await answers({ addresses: edge.secondary }, 30080)).toBe('web');
  });

  test("a closed Service's health check is refused, so a balancer sends nothing here, and it follows limits", async () => {
    const spec = { externalTrafficPolicy: 'Local', healthCheckNodePort: 30999 };
    const web = await expose(
      service('web', { type: 'LoadBalancer', ports: tcpAndUdp(30080), spec, annotations: elsewhere }),
    );
    const healthCheck = () =>
      request(`http://${edge.ip}:30999/healthz`).then(
        ({ body }) => JSON.parse(body).service.name,
        ({ code }) => code,
      );
    await expect.poll(healthCheck).toBe('web');

    await agent.start();
    expect(await healthCheck()).toBe('ECONNREFUSED');

    await cluster.annotate(web, { [LISTEN]: 'foo' });
    await expect.poll(healthCheck).toBe('web');

    await cluster.annotate(web, { [ALLOW_FROM]: client.ip });
    await expect.poll(healthCheck).toBe('ECONNREFUSED');
    await cluster.annotate(web, { [ALLOW_FROM]: GATEWAY.IPv4 });
    await expect.poll(healthCheck).toBe('web');
  });

  test('external IPs close in every spelling that kube-proxy serves', async () => {
    await client.route(EXTERNAL_CIDRS, edge);
    const spec = { externalIPs: ['::ffff:203.0.113.61', '203.000.113.062'] };
    await expose(service('odd', { ports: tcpAndUdp(30080), spec, annotations: elsewhere }));
    const answers = () => Promise.all([61, 62].map((host) => client.ask(`203.0.113.${host}`, 80)));
    await expect.poll(answers).toEqual(['web', 'web']);

    await agent.start();
    expect(await answers()).toEqual(['refused', 'refused']);
  });

  test('the agent leaves every other table and every sysctl as it was', async () => {
    await exposePort(30080, 'bar');
    const foreignState = async () => {
      const tables = (await edge.run('nft', '--stateless', 'list ruleset')).split(/^(?=table )/m);
      const sysctls = await edge.run(
        'sysctl',
        '--all',
        '--pattern',
        '^net\\.(ipv[46]\\.conf|ipv4\\.ip_|bridge|netfilter\\.\\w+_timeout)',
      );
      return {
        tables: tables.filter((table) => !table.startsWith('table inet poolport')).map((table) => table.trim()),
        sysctls,
      };
    };
    const before = await foreignState();

    await agent.start();
    await expectClosed(30080);

    expect(await foreignState()).toEqual(before);
    expect(complaints(agent)).toEqual([]);
  });
});
