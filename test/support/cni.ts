// What a container runtime and its CNI plugins leave on a node.
import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { FAMILIES, PREFIX_LENGTH } from './index.ts';

const PORTMAP = '/usr/lib/cni/portmap';

function cniResult(pod, hostLinks) {
  const interfaces = [...hostLinks.map((name) => ({ name })), { name: 'eth0', sandbox: `/run/netns/${pod.namespace}` }];
  const ips = FAMILIES.map((family) => ({
    address: `${pod.addresses[family]}/${PREFIX_LENGTH[family]}`,
    interface: hostLinks.length,
  }));
  return { cniVersion: '1.0.0', interfaces, ips };
}

/** Runs the real portmap plugin for a pod, and returns the way to undo it. */
export async function portmap(pod, portMappings) {
  const config = {
    cniVersion: '1.0.0',
    name: 'pods',
    type: 'portmap',
    runtimeConfig: { portMappings },
    prevResult: cniResult(pod, ['cni0']),
  };
  const call = (command) =>
    execa('ip', ['netns', 'exec', pod.node.namespace, PORTMAP], {
      input: JSON.stringify(config),
      env: {
        CNI_COMMAND: command,
        CNI_CONTAINERID: pod.name,
        CNI_NETNS: `/run/netns/${pod.namespace}`,
        CNI_IFNAME: 'eth0',
        CNI_PATH: '/usr/lib/cni',
      },
    });
  await call('ADD');
  return () => call('DEL');
}

/**
 * Writes the two files that containerd's libcni caches for a pod's sandbox, and returns the path of the one for eth0.
 * Most plugins report the link's host side, which has a new name each time; `hostLinks: false` acts out the others.
 */
export async function cacheResult(pod, uid, { hostLinks = true } = {}) {
  const containerId = randomBytes(32).toString('hex');
  const [old, veth] = [`pod${pod.index}`, `veth${containerId.slice(0, 8)}`];
  await pod.node.configure([`link set ${old} down`, `link set ${old} name ${veth} up`]);
  const cniArgs = Object.entries({
    IgnoreUnknown: '1',
    K8S_POD_NAMESPACE: 'default',
    K8S_POD_NAME: pod.name,
    K8S_POD_INFRA_CONTAINER_ID: containerId,
    K8S_POD_UID: uid,
  });
  function write(networkName, ifName, result) {
    const path = join(pod.node.agent.cniCacheDir, `${networkName}-${containerId}-${ifName}`);
    writeFileSync(path, JSON.stringify({ kind: 'cniCacheV1', containerId, ifName, networkName, cniArgs, result }));
    return path;
  }
  write('cni-loopback', 'lo', {
    cniVersion: '0.3.1',
    interfaces: [{ name: 'lo', sandbox: `/run/netns/${pod.namespace}` }],
    ips: ['127.0.0.1/8', '::1/128'].map((address) => ({ address, interface: 0 })),
  });
  return write('pods', 'eth0', cniResult(pod, hostLinks ? ['cni0', veth] : []));
}
