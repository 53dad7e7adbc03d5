// One of two equal nodes, with other programs' rules, and the machines whose traffic has nothing to do with poolport.
//
//   client ── eth0 ── node ── wwan0 ── roamer        the node's pods: caller, server
import { FAMILIES, SERVICE_CIDRS, service, until } from './index.ts';

/** Servers and the ClusterIP listen on these. On the node's own addresses, poolport may be given the same numbers. */
export const SHARED_PORTS = [80, 443, 10005, 30080, 30081];
export const HOST_PORTS = [22, 2222];
/** Each flow is known by its source port. */
export const FIRST_SOURCE_PORT = 20000;
const SOURCE_PORTS = `${FIRST_SOURCE_PORT}-29999`;

/** What a VPN, a QoS script or a network policy may do to a flow: each a chain's priority, and a statement. */
export const TREATMENTS = {
  marked: [-150, 'meta mark set 0x1bd00'],
  ct_marked: [-150, 'ct mark set 0x3f00'],
  prioritised: [-150, 'meta priority set 1:10'],
  labelled: [-150, 'ct label set 100'],
  zoned: [-300, 'ct original zone set 7'],
  untracked: [-300, 'notrack'],
};

const LOOKOUTS = [
  ['prerouting', -100],
  ['prerouting', -98],
  ['input', 200],
  ['forward', 200],
  ['output', -98],
  ['postrouting', 200],
].map(([hook, priority], index) => ({ name: `${hook}${index}`, hook, priority }));

/** Replies to the pods' gateway are left alone: kube-proxy chose their port at random, and it may be another flow's. */
function otherPrograms({ podGateway }) {
  const treat = Object.entries(TREATMENTS).flatMap(([name, [priority, statement]]) => [
    `set ${name} { type inet_service; }`,
    ...['prerouting', 'output'].map(
      (hook) => `chain ${name}_${hook} { type filter hook ${hook} priority ${priority}
        ip daddr ${podGateway.IPv4} accept
        ip6 daddr ${podGateway.IPv6} accept
        th sport @${name} ${statement}
        ${name === 'zoned' ? '' : `th dport @${name} ${statement}`}
      }`,
    ),
  ]);
  const watch = LOOKOUTS.map(
    ({ name, hook, priority }) => `set ${name} { type inet_service . mark . classid . mark; flags dynamic; }
      chain ${name} { type filter hook ${hook} priority ${priority}
        meta l4proto { tcp, udp } ct original proto-src ${SOURCE_PORTS} add @${name} { ct original proto-src . meta mark . meta priority . ct mark }
        ct state untracked th sport ${SOURCE_PORTS} add @${name} { th sport . meta mark . meta priority . meta mark }
      }`,
  );
  return `table inet others {\n${[...treat, ...watch].join('\n')}\n}`;
}

export async function addTwin(sandbox, name, kubeProxy, nodePort) {
  const node = await sandbox.addNode(name, { pool: 'foo', kubeProxy });
  const client = await sandbox.addClient(`${name}-client`);
  const { client: roamer, addresses: wwan } = await sandbox.addLink(node, 'wwan0');
  const [caller, server] = [await node.addPod('caller', { ports: [] }), await node.addPod('server', { ports: [] })];
  for (const cidrs of [SERVICE_CIDRS, node.podCidrs, roamer.addresses]) await client.route(cidrs, node);
  const servers = { client, roamer, server, node };
  for (const [role, host] of Object.entries(servers))
    for (const address of Object.values(host.addresses))
      await host.listen(host === node ? HOST_PORTS : SHARED_PORTS, { name: role, address });
  await node.nft(otherPrograms(node));

  const ports = SHARED_PORTS.flatMap((port, index) =>
    ['TCP', 'UDP'].map((protocol) => ({
      name: `${protocol.toLowerCase()}-${port}`,
      protocol,
      port,
      targetPort: port,
      nodePort: nodePort + index,
    })),
  );
  const object = service(`bystander-${name}`, { ports });
  await sandbox.cluster.expose(object, [server]);
  const [IPv4, IPv6] = (await sandbox.cluster.api.get(object)).spec.clusterIPs;
  for (const ip of [IPv4, IPv6])
    await until('kube-proxy', async () => (await node.ask(ip, 80, { timeoutMs: 200 })) === 'server');

  const hosts = { ...servers, caller, clusterIP: { addresses: { IPv4, IPv6 } }, nodePort: node };
  const roles = Object.entries({ client, roamer, server, caller, node })
    .map(([role, { addresses }]) => [role, addresses])
    .concat(Object.entries({ wwan, secondary: node.secondary, gateway: node.podGateway }));
  const roleOf = new Map(roles.flatMap(([role, addresses]) => FAMILIES.map((family) => [addresses[family], role])));

  function portOf({ to, port }) {
    if (to === 'nodePort') return nodePort + port;
    return to === 'node' ? HOST_PORTS[port % HOST_PORTS.length] : SHARED_PORTS[port];
  }

  return {
    node,
    client,
    server,
    /** Opens a flow, and returns a way to learn its fate in words that do not depend on the twin. */
    async open(flow) {
      const { from, to, family, protocol, sourcePort } = flow;
      const sourceAddress = hosts[from].addresses[family];
      const options = { protocol, sourcePort, sourceAddress, timeoutMs: 3000 };
      const held = await hosts[from].hold(hosts[to].addresses[family], portOf(flow), options);
      return async () => {
        let echo = await held.probe();
        // When a NodePort comes or goes, kube-proxy deletes the UDP flows on its number, and a reply can be lost.
        if (protocol === 'udp' && echo.outcome === 'timeout') echo = await held.probe();
        if (echo.outcome !== 'answered') return echo.outcome;
        // kube-proxy masquerades to a random port.
        const seenAs = `${roleOf.get(echo.client)} ${echo.clientPort === sourcePort ? 'same' : 'another'} port`;
        return `${echo.server}:${echo.serverPort} saw ${seenAs}`;
      };
    },
    treat: (flows) =>
      node.nft(
        flows
          .flatMap(({ treatments, sourcePort }) =>
            treatments.map((name) => `add element inet others ${name} { ${sourcePort} }`),
          )
          .join('\n'),
      ),
    /** Every combination of source port, marks and priority that each hook has seen, from this port on. */
    async fields(firstPort) {
      const listing = await node.nft('list table inet others');
      return LOOKOUTS.flatMap(({ name }) => {
        const elements = new RegExp(`set ${name} \\{[^}]*elements = \\{([^}]*)`).exec(listing)?.[1].split(',') ?? [];
        return elements
          .filter((text) => Number.parseInt(text, 10) >= firstPort)
          .map((text) => `${name} ${text.trim()}`);
      });
    },
  };
}
