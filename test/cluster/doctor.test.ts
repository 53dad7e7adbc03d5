import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { afterEach, describe, expect, onTestFinished, test } from 'vitest';
import { diagnose, inAgentPod } from '../support/commands.ts';
import { podObject, Sandbox, service, useSandbox } from '../support/index.ts';

const sandbox = await useSandbox(Sandbox.withControlPlane());
const { client, cluster } = sandbox;
const node = await sandbox.addNode('edge', { pool: 'foo', kubeProxy: 'nftables' });
const pod = await node.addPod('web');
const poolLocal = { 'openyurt.io/topologyKeys': 'openyurt.io/nodepool' };
await cluster.expose(service('open', { ports: [{ nodePort: 30080 }] }), [pod]);
await cluster.expose(service('local', { ports: [{ nodePort: 30081 }], annotations: poolLocal }), [pod]);
await node.agent.start();

const one = (pattern) => [expect.stringMatching(pattern)];
const ask = (port) => client.ask(node.ip, port, { timeoutMs: 300 });
const other = (rules) => node.nft(`table inet other { ${rules}; }`);

afterEach(() => node.nft('add table inet other; delete table inet other'));

test('a healthy node has no finding, and doctor changes nothing on it', async () => {
  await expect.poll(() => ask(30080)).toBe('web');
  const rules = () => node.run('nft', '--stateless', '--terse', '--handle', 'list', 'ruleset');
  const before = await rules();
  const { exitCode, stdout } = await inAgentPod(node, ['doctor', '--strict']);
  expect(stdout.match(/^ok /gm), stdout).toHaveLength(9);
  expect(stdout).toContain('No findings.');
  expect(exitCode).toBe(0);
  expect(await rules()).toBe(before);
});

test('without NET_ADMIN it says so, and passes no check that it could not make', async () => {
  const findings = await diagnose(node, [], { capabilities: '+dac_read_search' });
  expect(findings[0]).toMatch(/^error kernel: .*NET_ADMIN/);
  expect(findings.slice(1).map((finding) => finding.split(':')[0])).toEqual(
    ['proxy', 'forward', 'dnat', 'mark'].map((check) => `unseen ${check}`),
  );
});

test('no nft', async () => {
  const { stdout, exitCode } = await inAgentPod(node, ['doctor'], { programPath: '/nonexistent' });
  expect(stdout).toMatch(/^error +kernel +nft is not on PATH\n +fix: install/m);
  expect(exitCode).toBe(1);
});

test('no agent', async () => {
  expect(await diagnose(node, ['--state-dir', '/nonexistent', '--node-name', 'egde'])).toEqual([
    expect.stringMatching(/^warning agent: no agent is running/),
    expect.stringMatching(/^error pool: there is no Node "egde"/),
  ]);
});

test('forwarding is off', async () => {
  await node.sysctl('net.ipv4.ip_forward=0');
  onTestFinished(() => node.sysctl('net.ipv4.ip_forward=1'));
  expect(await diagnose(node)).toEqual(one(/^error kernel: net.ipv4.ip_forward is 0/));
});

test('a right is missing', async () => {
  const role = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name: 'poolport' } };
  const { rules } = await cluster.api.get(role);
  const fewer = rules.map((rule) => (rule.resources.includes('endpointslices') ? { ...rule, verbs: ['watch'] } : rule));
  await cluster.api.patch(role, { rules: fewer });
  await expect.poll(() => diagnose(node)).toEqual(one(/^error source: the agent may not list endpointslices, .*RBAC/));
  await cluster.api.patch(role, { rules });
  await expect.poll(() => diagnose(node)).toEqual([]);
});

test('the pool label is missing, and another looks like one', async () => {
  await node.moveTo(undefined);
  await cluster.label(node.object, { 'example.com/pool': 'foo' });
  onTestFinished(async () => {
    await node.moveTo('foo');
    await expect.poll(() => node.agent.metric('poolport_node_info', { pool: 'foo' })).toBe(1);
  });
  await expect
    .poll(() => diagnose(node))
    .toEqual(one(/^warning pool: .*no pool.*--pool-label example.com\/pool, or: kubectl label/));
});

// These proxies cannot run here. Their links are all that doctor goes by.
test.each([
  ['kube-ipvs0', /^warning proxy: kube-proxy runs in IPVS mode/],
  ['bpfin.cali', /^error proxy: Calico's eBPF dataplane/],
  ['cilium_host', /^note proxy: Cilium/],
])('a link named %s', async (link, finding) => {
  await node.configure([`link add ${link} type bridge`]);
  onTestFinished(() => node.configure([`link delete ${link}`]));
  expect(await diagnose(node)).toEqual(one(finding));
});

test("another program's forward chain drops, until doctor's fix is applied", async () => {
  await other('chain filter { type filter hook forward priority 0; policy drop; ct state established accept; }');
  expect(await ask(30081)).toBe('timeout');
  const findings = await diagnose(node);
  expect(findings).toEqual(one(/^error forward: chain inet other filter drops/));

  await node.nft(findings[0].split('; nft ')[1]);
  expect(await ask(30081)).toBe('web');
  expect(await diagnose(node)).toEqual([]);
});

test("another program's DNAT rules are hidden by the guard, unless they lie outside it or serve a hostPort", async () => {
  await cluster.apply(podObject(pod, { ports: [{ containerPort: 8080, hostPort: 30600 }] }));
  await expect.poll(() => ask(30600)).toBe('web');
  const toPod = `dnat ip to ${pod.ip}:8080`;
  await other(`
    set ports { type inet_service; elements = { 30501, 8501 }; }
    chain web { meta l4proto tcp ${toPod}; }
    chain nat {
      type nat hook prerouting priority -100;
      tcp dport { 8500, 30500, 30600 } ${toPod};
      tcp dport @ports jump web;
      ip daddr 203.0.113.99 tcp dport 30502 ${toPod};
    }`);
  expect([await ask(8500), await ask(30500), await ask(30501)]).toEqual(['web', 'refused', 'refused']);
  expect(await diagnose(node)).toEqual([
    expect.stringMatching(/^warning dnat: rule inet other nat \(handle \d+\) translates port 30500, which/),
    expect.stringMatching(/^warning dnat: .* translates port 30501, which/),
  ]);
});

test('the mark bit is taken, and a free one is suggested', async () => {
  await other('chain marks { meta mark set meta mark | 0x1000; meta mark & 0x2000 != 0 accept; }');
  await node.configure(['rule add priority 77 fwmark 0x1000/0x9000 lookup 7']);
  onTestFinished(() => node.configure(['rule delete priority 77']));
  expect(await diagnose(node)).toEqual(
    one(/^warning mark: .*0x1000.* rule inet other marks \(handle \d+\), "ip -4 rule" 77, .*--mark-bit 16/),
  );
});

test("the conntrack table is full (its limit is the whole machine's, so a file stands in for that)", async () => {
  const [file, limit] = [join(sandbox.dir, 'conntrack-max'), '/proc/sys/net/netfilter/nf_conntrack_max'];
  const inPod = (...argv) => execa('nsenter', ['--target', `${node.agent.process.pid}`, '--net', '--mount', ...argv]);
  for (let flow = 0; flow < 5; flow++) await ask(30080);
  writeFileSync(file, '5\n');
  await inPod('mount', '--bind', file, limit);
  onTestFinished(() => inPod('umount', limit));
  expect(await diagnose(node)).toEqual(one(/^error conntrack: the conntrack table is full \(\d+ of 5\)/));
});

describe('beside iptables', async () => {
  const node = await sandbox.addNode('iptables', { pool: 'foo' });
  const iptables = (words) => node.run('iptables-nft', ...words.split(' '));

  test("kube-proxy's rules are missing, then serve more addresses than ours, then agree", async () => {
    await node.agent.start();
    expect(await diagnose(node)).toEqual(one(/^error proxy: kube-proxy has no rules here, so nothing serves 1 open/));

    const everywhere = await node.startKubeProxy('iptables');
    const findings = await diagnose(node);
    expect(findings).toEqual(one(/^warning proxy: kube-proxy also serves NodePorts on .*--nodeport-addresses=primary/));
    expect(findings[0]).toContain(node.secondary.IPv4);
    await everywhere.stop();

    await node.startKubeProxy('iptables', ['--nodeport-addresses=primary']);
    expect(await diagnose(node)).toEqual([]);
  });

  test('it reads what nft can show of their rules, and says what it cannot see', async () => {
    await iptables('-P FORWARD DROP');
    await iptables('-t nat -A PREROUTING -p tcp --dport 30500 -j DNAT --to 10.0.0.1');
    await iptables('-t nat -A PREROUTING -p tcp -m multiport --dports 30501,30502 -j DNAT --to 10.0.0.1');
    await iptables('-t mangle -A PREROUTING -j MARK --set-xmark 0x1000/0x1000');
    await node.run('iptables-legacy', '-A', 'FORWARD', '-j', 'DROP');
    expect(await diagnose(node)).toEqual(
      [
        /^warning forward: chain ip filter FORWARD drops.*iptables -I FORWARD/,
        /^unseen forward: iptables-legacy/,
        /^warning dnat: .*port 30500/,
        /^unseen dnat: .*ports of 1 iptables DNAT rule/,
        /^unseen mark: .*marks of 1 iptables rule/,
        /^unseen mark: iptables-legacy/,
      ].flatMap(one),
    );
  });
});
