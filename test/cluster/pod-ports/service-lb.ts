import { describe, expect, onTestFinished, test } from 'vitest';
import { eventsOn, expectWarning } from '../../support/api-records.ts';
import { portmap } from '../../support/cni.ts';
import { LISTEN, podObject, service, tcpAndUdp } from '../../support/index.ts';
import { answers, expectAnswers, holdFlows, PORTS } from '../../support/traffic.ts';
import { blue, client, cluster, edge, green, hostPorts, red } from './setting.ts';

const secondary = { addresses: edge.secondary };

/**
 * Traefik as k3s installs it: the pod `green` behind a LoadBalancer Service whose IPs are the node's own, and the
 * ServiceLB pod `red`, which holds port 80 through portmap. kube-proxy answers on those IPs, and `red` on the others.
 */
async function installTraefik() {
  const traefik = service('traefik', {
    namespace: 'kube-system',
    type: 'LoadBalancer',
    ports: tcpAndUdp(30080),
    loadBalancerIPs: [edge.ip, edge.ip6],
  });
  const labels = {
    'svccontroller.k3s.cattle.io/svcname': 'traefik',
    'svccontroller.k3s.cattle.io/svcnamespace': 'kube-system',
  };
  const balancer = podObject(red, { namespace: 'kube-system', labels, ports: hostPorts(80) });
  await cluster.expose(traefik, [green]);
  await cluster.apply(balancer);
  const mappings = ['tcp', 'udp'].map((protocol) => ({ hostPort: 80, containerPort: 8080, protocol }));
  onTestFinished(await portmap(red, mappings));
  await expectTraefik();
  return traefik;
}

async function expectTraefik() {
  await expectAnswers(client, edge, 80, 'green');
  await expectAnswers(client, secondary, 80, 'red');
}

describe("k3s's ServiceLB", () => {
  test('closes with its Service, live flows included, and opens with it', async () => {
    const traefik = await installTraefik();
    const flows = [await holdFlows(client, edge, 80, 'green'), await holdFlows(client, secondary, 80, 'red')];

    await cluster.annotate(traefik, { [LISTEN]: 'bar' });
    for (const address of [edge, secondary]) await expectAnswers(client, address, 80, 'refused');
    for (const { ask } of flows) await expect.poll(ask).toEqual(['refused']);

    await cluster.annotate(traefik, { [LISTEN]: 'foo' });
    await expectTraefik();
  });

  test('holds port 80 where its Service is open, and leaves it to another where that is closed', async () => {
    const traefik = await installTraefik();
    const annotations = { [PORTS]: '80=80', [LISTEN]: 'foo' };
    const site = await cluster.expose(service('site', { ports: tcpAndUdp(30081), annotations }), [blue]);
    await expectWarning(cluster, site, 'PortClash', '80/tcp', 'Pod kube-system/red');
    await expectTraefik();
    const old = await holdFlows(client, edge, 80, 'green', ['tcp']);

    await cluster.annotate(traefik, { [LISTEN]: 'bar' });
    for (const from of [client, edge]) await expectAnswers(from, edge, 80, 'blue');
    expect(await answers(client, secondary, 80)).toEqual(['refused']);
    await expect.poll(old.ask).toEqual(['refused']);
    const flows = await holdFlows(client, edge, 80, 'blue');
    expect(await flows.ask()).toEqual(['blue']);

    await cluster.annotate(traefik, { [LISTEN]: null });
    await expectTraefik();
    expect(await eventsOn(cluster, traefik)).toEqual([]);
  });

  test("where it is closed, leaves port 80 to another pod's hostPort", async () => {
    await cluster.annotate(await installTraefik(), { [LISTEN]: 'bar' });
    await cluster.apply(podObject(blue, { ports: hostPorts(80) }));
    for (const address of [edge, secondary]) await expectAnswers(client, address, 80, 'blue');
  });
});
