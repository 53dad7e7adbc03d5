// Annotations are parsed here, once per object. Nothing in this file depends on the node.

import type { ObjectDiagnostic } from '../model/diagnostics.ts';
import {
  ANNOTATIONS,
  type ObjectRef,
  type Owner,
  type Pod,
  type PodPort,
  type PortPolicy,
  type Records,
  type Service,
} from '../model/objects.ts';
import type { Patterns } from '../model/patterns.ts';
import type { Ports } from '../model/ports.ts';
import { cached, compact, NONE } from '../util/collections.ts';
import { didYouMean } from '../util/spelling.ts';
import { quote } from '../util/text.ts';
import { parseAllowFrom } from './annotations/allow-from.ts';
import type { Flaw, Parsed } from './annotations/flaws.ts';
import { type HealthCheck, parseHealthCheck } from './annotations/health-check.ts';
import { type ListenRule, parseListen } from './annotations/listen.ts';
import { parsePools } from './annotations/pools.ts';
import { type PublishedPort, parsePublish, parsePublished } from './annotations/publish.ts';
import { parseRanges } from './annotations/ranges.ts';
import { type PortRequest, parseRequests } from './annotations/requests.ts';
import { parseSelector, type Selector } from './annotations/selector.ts';
import { parseTiers, parseTopology, type Tier } from './annotations/tiers.ts';

export interface ServiceClaims {
  readonly service: Service;
  readonly listen: ListenRule | undefined;
  readonly selector: Selector | 'malformed';
  readonly pools: Patterns | 'malformed' | undefined;
  readonly allowFrom: readonly string[] | 'malformed' | undefined;
  /** From `poolport.dev/backends`, else from `topologyKeys`. Missing when backends may be anywhere. */
  readonly tiers: readonly Tier[] | undefined;
  readonly healthCheck: HealthCheck | undefined;
  readonly requests: readonly (PortRequest & { readonly annotation: string })[];
  readonly ranges: readonly Ports[];
  readonly problems: readonly ObjectDiagnostic[];
}

export interface PodClaims {
  readonly pod: Pod;
  readonly publish: readonly PodPort[];
  /** What the pod's annotation says it was given. A hint, since the pod's author can write it too. */
  readonly published: readonly PublishedPort[];
  readonly problems: readonly ObjectDiagnostic[];
}

export interface Claims {
  readonly services: readonly ServiceClaims[];
  /** Of the pods on this node. */
  readonly pods: readonly PodClaims[];
  readonly policies?: readonly PortPolicy[];
}

/** The others are about node ports, which a ClusterIP Service does not have. */
export const CLUSTER_IP_KEYS: readonly string[] = [ANNOTATIONS.pools, ANNOTATIONS.allowFrom];

const parsedServices = new WeakMap<Service, ServiceClaims>();
const parsedPods = new WeakMap<Pod, PodClaims>();

/** A record is parsed only the first time. */
export function claimsOf({ services, pods, policies }: Pick<Records, 'services' | 'pods' | 'policies'>): Claims {
  return {
    policies,
    services: services.map((service) => claimsOfService(service)),
    pods: pods.map((pod) => cached(parsedPods, pod, podClaims)),
  };
}

export function claimsOfService(service: Service): ServiceClaims {
  return cached(parsedServices, service, serviceClaims);
}

export function serviceClaims(service: Service): ServiceClaims {
  const problems = strayKeys(service);
  const read = annotationReader(service, problems);
  const requestsIn = (annotation: string): ServiceClaims['requests'] =>
    read(annotation, (text) => parseRequests(text, service.ports))?.map((request) => ({ ...request, annotation })) ??
    NONE;

  const listen = read(ANNOTATIONS.listen, parseListen);
  const selector = read(ANNOTATIONS.nodeSelector, parseNodeSelector) ?? NONE;
  const tiers = read(ANNOTATIONS.backends, parseTiers) ?? read(ANNOTATIONS.topologyKeys, parseTopology);
  const ours = requestsIn(ANNOTATIONS.ports);
  const named = new Set(ours.map(({ to }) => to));
  const stunners = requestsIn(ANNOTATIONS.stunnerPorts).filter(({ to }) => !named.has(to));
  const ranges = read(ANNOTATIONS.portRanges, parseRanges) ?? NONE;
  return {
    service,
    listen,
    selector,
    pools: read(ANNOTATIONS.pools, parsePools),
    allowFrom: read(ANNOTATIONS.allowFrom, parseAllowFrom),
    tiers,
    healthCheck: read(ANNOTATIONS.healthCheck, (text) => parseHealthCheck(text, service.ports)),
    requests: compact(ours.concat(stunners)),
    ranges,
    problems: compact(problems),
  };
}

export function podClaims(pod: Pod): PodClaims {
  const problems = strayKeys(pod);
  const read = annotationReader(pod, problems);
  const publish = read(ANNOTATIONS.publish, (text) => (pod.hostNetwork ? ON_HOST : parsePublish(text, pod.ports)));
  return { pod, publish: publish ?? NONE, published: parsePublished(pod.annotations[ANNOTATIONS.published]), problems };
}

const ON_HOST: Parsed<PodPort[]> = {
  value: [],
  flaws: [
    {
      severity: 'warning',
      cause: 'a hostNetwork pod listens on the node itself, so nothing is published',
      fix: 'remove the annotation or hostNetwork',
    },
  ],
};

function parseNodeSelector(text: string): Parsed<Selector | 'malformed'> {
  const { value = 'malformed', flaws } = parseSelector(text);
  return { value, flaws: flaws.map((flaw) => ({ ...flaw, cause: `${flaw.cause}, so the Service is closed` })) };
}

export function annotationProblem(object: Owner, annotation: string, flaw: Flaw): ObjectDiagnostic {
  return { ...flaw, code: 'annotation', object, subject: annotation };
}

export function unknownAnnotation(object: ObjectRef, key: string): ObjectDiagnostic {
  const cause = `${quote(key)} is no annotation of poolport's`;
  const known = Object.values(ANNOTATIONS);
  const sameName = known.find((ours) => ours.split('/').at(-1) === key.split('/').at(-1));
  const fix = sameName ? `did you mean "${sameName}"?` : didYouMean(key, known, 'correct it or remove it');
  return { severity: 'warning', code: 'unknown_annotation', object, cause, fix };
}

function strayKeys(owner: Owner): ObjectDiagnostic[] {
  return (owner.strayAnnotations ?? NONE).map((key) => unknownAnnotation(owner, key));
}

type AnnotationReader = <T>(annotation: string, parse: (text: string) => Parsed<T>) => T | undefined;

function annotationReader(owner: Owner, problems: ObjectDiagnostic[]): AnnotationReader {
  return (annotation, parse) => {
    const text = owner.annotations[annotation];
    const clusterIp = owner.kind === 'Service' && owner.type === 'ClusterIP';
    if (text === undefined || (clusterIp && !CLUSTER_IP_KEYS.includes(annotation))) return undefined;
    const { value, flaws } = parse(text);
    for (const flaw of flaws) problems.push(annotationProblem(owner, annotation, flaw));
    return value;
  };
}
