// Agents read only Services. A Gateway whose Service is not there yet is planned as the Service it will get.
import type { V1ServicePort } from '@kubernetes/client-node';
import { slimService } from '../cluster/slim.ts';
import { ANNOTATIONS, type Service } from '../model/objects.ts';
import { type PortRequest, parseRequests } from '../policy/annotations/requests.ts';
import type { Findings } from './findings.ts';
import { describe, type Inventory } from './inventory.ts';
import type { Gateway } from './schemas.ts';

interface Holder {
  readonly label: string;
  readonly gateway: string;
}

/** The Services to come, each with its Gateway's label. */
export function gatewayServices(inventory: Inventory, findings: Findings): Map<Service, string> {
  const holders = new Map<number, Holder>();
  for (const listed of inventory.services.values()) {
    for (const port of nodePortsOf(listed.service)) holders.set(port, listed);
  }
  const served = new Set([...inventory.services.values()].map(({ gateway }) => gateway));
  const services = new Map<Service, string>();

  for (const [key, gateway] of inventory.gateways) {
    const { label } = describe('Gateway', gateway.metadata);
    const service = serviceFor(gateway);
    if (service === undefined) continue;
    // STUNner makes these the Service's real NodePorts, which the API server hands out once for the whole cluster.
    const asked = isStunner(gateway)
      ? parseRequests(service.annotations[ANNOTATIONS.stunnerPorts] ?? '', service.ports).value
      : [];
    let refused = false;
    for (const request of asked) {
      const holder = holders.get(request.port) ?? { label, gateway: key };
      holders.set(request.port, holder);
      if (holder.gateway === key) continue;
      findings.add('error', 'node_port_taken', label, describeTaken(request, holder));
      refused = true;
    }
    if (served.has(key) || refused) continue;
    warnOfOwnAnnotations(gateway, label, findings);
    const ports = service.ports.map((port) => ({ ...port, nodePort: asked.find(({ to }) => to === port)?.port }));
    services.set({ ...service, ports }, label);
  }
  return services;
}

export function nodePortsOf(service: Service | undefined): Set<number> {
  const ports = [...(service?.ports.map(({ nodePort }) => nodePort) ?? []), service?.healthCheckNodePort];
  return new Set(ports.filter((port) => port !== undefined));
}

function describeTaken({ port, to }: PortRequest, holder: Holder): string {
  return (
    `${ANNOTATIONS.stunnerPorts} asks for NodePort ${port}, which ${holder.label} holds, so the API server will refuse this Gateway's Service; ` +
    `write "${ANNOTATIONS.ports}: ${to.name}=${port}" instead and keep the two in different pools, or choose another port`
  );
}

function isStunner({ metadata, spec }: Gateway): boolean {
  return (
    spec.gatewayClassName.includes('stunner') ||
    spec.listeners.some(({ protocol }) => protocol.startsWith('TURN-')) ||
    metadata.annotations?.[ANNOTATIONS.stunnerPorts] !== undefined
  );
}

function warnOfOwnAnnotations(gateway: Gateway, label: string, findings: Findings): void {
  if (isStunner(gateway)) return;
  for (const key of Object.values(ANNOTATIONS)) {
    if (gateway.metadata.annotations?.[key] === undefined) continue;
    const message = `${key}: not every controller copies a Gateway's own annotations to its Service; move it to spec.infrastructure.annotations`;
    findings.add('warning', 'misplaced_annotation', label, message);
  }
}

function serviceFor(gateway: Gateway): Service | undefined {
  const { metadata, spec } = gateway;
  const annotations = { ...(isStunner(gateway) && metadata.annotations), ...spec.infrastructure?.annotations };
  const keys = new Set(`${annotations[ANNOTATIONS.ports]} ${annotations[ANNOTATIONS.stunnerPorts]}`.split(/[^\w.-]+/));
  const ports = new Map<string, V1ServicePort>();
  for (const { name, port, protocol: spoken } of spec.listeners) {
    const protocol = /UDP|DTLS/.test(spoken) ? 'UDP' : 'TCP';
    // Each controller names ports in its own way, and the annotation shows which one its author expects.
    const spellings = [
      name,
      name.replaceAll('.', '-'),
      `${spoken.toLowerCase()}-${port}`,
      protocol === 'UDP' ? `port-${port}-udp` : `port-${port}`,
    ];
    const used = spellings.find((spelling) => keys.has(spelling));
    if (used || !ports.has(`${port}/${protocol}`))
      ports.set(`${port}/${protocol}`, { name: used ?? name, protocol, port });
  }
  return slimService({
    metadata: { ...metadata, annotations },
    spec: { type: 'LoadBalancer', ports: [...ports.values()] },
  });
}
