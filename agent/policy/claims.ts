// Annotations are parsed here, once per object. Nothing in this file depends on the node.

import type { Scope } from '../model/decisions.ts';
import type { ObjectDiagnostic } from '../model/diagnostics.ts';
import { ANNOTATIONS, type Owner, type Pod, type PodPort, type Records, type Service } from '../model/objects.ts';
import type { Ports } from '../model/ports.ts';
import { cached, compact } from '../util/collections.ts';
import type { Flaw, Parsed } from './annotations/flaws.ts';
import { type ListenRule, parseListen } from './annotations/listen.ts';
import { type PublishedPort, parsePublish, parsePublished } from './annotations/publish.ts';
import { parseRanges } from './annotations/ranges.ts';
import { type PortRequest, parseRequests } from './annotations/requests.ts';
import { parseSelector, type Selector } from './annotations/selector.ts';
import { parseTopology } from './annotations/topology.ts';

export interface ServiceClaims {
  readonly service: Service;
  readonly listen: ListenRule | undefined;
  readonly selector: Selector | 'malformed';
  readonly scope: Scope;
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
}

const NONE: readonly never[] = [];

const parsedServices = new WeakMap<Service, ServiceClaims>();
const parsedPods = new WeakMap<Pod, PodClaims>();

/** A record is parsed only the first time. */
export function claimsOf({ services, pods }: Pick<Records, 'services' | 'pods'>): Claims {
  return {
    services: services.map((service) => cached(parsedServices, service, serviceClaims)),
    pods: pods.map((pod) => cached(parsedPods, pod, podClaims)),
  };
}

export function serviceClaims(service: Service): ServiceClaims {
  const problems: ObjectDiagnostic[] = [];
  const read = annotationReader(service, problems);
  const requestsIn = (annotation: string): ServiceClaims['requests'] =>
    read(annotation, (text) => parseRequests(text, service.ports))?.map((request) => ({ ...request, annotation })) ??
    NONE;

  const listen = read(ANNOTATIONS.listen, parseListen);
  const selected = ANNOTATIONS.nodeSelector in service.annotations;
  const selector = selected ? (read(ANNOTATIONS.nodeSelector, parseNodeSelector) ?? 'malformed') : NONE;
  const scope = read(ANNOTATIONS.topologyKeys, parseTopology) ?? 'cluster';
  const ours = requestsIn(ANNOTATIONS.ports);
  const named = new Set(ours.map(({ to }) => to));
  const stunners = requestsIn(ANNOTATIONS.stunnerPorts).filter(({ to }) => !named.has(to));
  const ranges = read(ANNOTATIONS.portRanges, parseRanges) ?? NONE;
  return {
    service,
    listen,
    selector,
    scope,
    requests: compact(ours.concat(stunners)),
    ranges,
    problems: compact(problems),
  };
}

export function podClaims(pod: Pod): PodClaims {
  const problems: ObjectDiagnostic[] = [];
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

function parseNodeSelector(text: string): Parsed<Selector | undefined> {
  const { value, flaws } = parseSelector(text);
  return { value, flaws: flaws.map((flaw) => ({ ...flaw, cause: `${flaw.cause}, so the Service is closed` })) };
}

export function annotationProblem(object: Owner, annotation: string, flaw: Flaw): ObjectDiagnostic {
  return { ...flaw, code: 'annotation', object, subject: annotation };
}

type AnnotationReader = <T>(annotation: string, parse: (text: string) => Parsed<T>) => T | undefined;

function annotationReader(owner: Owner, problems: ObjectDiagnostic[]): AnnotationReader {
  return (annotation, parse) => {
    const text = owner.annotations[annotation];
    if (text === undefined) return undefined;
    const { value, flaws } = parse(text);
    for (const flaw of flaws) problems.push(annotationProblem(owner, annotation, flaw));
    return value;
  };
}
