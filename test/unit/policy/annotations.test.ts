import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { describeDiagnostic } from '../../../agent/model/diagnostics.ts';
import { formatPorts } from '../../../agent/model/ports.ts';
import { parseRanges } from '../../../agent/policy/annotations/ranges.ts';
import { parseRequests } from '../../../agent/policy/annotations/requests.ts';
import { podClaims, serviceClaims } from '../../../agent/policy/claims.ts';
import { anyAnnotationText, longAnnotations } from '../../support/hostile-text.ts';
import { ANNOTATIONS, podRecord, serviceRecord } from '../../support/records.ts';

const PORTS = [
  { name: 'http', protocol: 'tcp', port: 8080 },
  { name: 'https', protocol: 'tcp', port: 8443 },
  { name: 'dns', protocol: 'udp', port: 53 },
  { name: 'dns-tcp', protocol: 'tcp', port: 53 },
];
const requested = (text, ports = PORTS) => parseRequests(text, ports).value.map(({ to, port }) => `${to.name}=${port}`);

describe('requested ports', () => {
  test.each([
    'http=80, https=443',
    'http:80,https:443,',
    '{"http":80,"https":443}',
    '{\n  "http": "80",\n  "https": "443"\n}\n',
    '["http":80,"https":443]',
    '["http=80", "https=443"]',
    '[{"http":80},{"https":443}]',
    "'http': 80\r\n'https': 443\r\n",
    '“http”=80, 8443 = 443',
  ])('reads %j', (text) => {
    expect(requested(text)).toEqual(['http=80', 'https=443']);
    expect(parseRequests(text, PORTS).flaws).toEqual([]);
  });

  test('a bare number serves a one-port Service only', () => {
    expect(requested('80', [PORTS[0]])).toEqual(['http=80']);
    expect(parseRequests('80', PORTS)).toMatchObject({ value: [], flaws: [{ severity: 'error' }] });
  });

  test('a number stands for its TCP and UDP port', () => {
    expect(requested('53=5353')).toEqual(['dns=5353', 'dns-tcp=5353']);
  });

  test.each(['htp=81', 'https=0', 'https=65536', 'https=4 43', 'https=', 'https=0x50', 'https=80', 'https=1e3'])(
    '%j voids only itself, and is quoted',
    (entry) => {
      const { flaws } = parseRequests(`http=80, ${entry}, dns=53`, PORTS);
      expect(requested(`http=80, ${entry}, dns=53`)).toEqual(['http=80', 'dns=53']);
      expect(flaws).toHaveLength(1);
      expect(flaws[0].cause).toContain(`"${entry}"`);
    },
  );

  test('an unknown name lists the valid ones', () => {
    expect(parseRequests('web=80', PORTS).flaws[0].fix).toContain('http (8080), https (8443), dns (53), dns-tcp (53)');
  });

  test("poolport's annotation beats STUNner's, key by key", () => {
    const annotations = { [ANNOTATIONS.ports]: '8080=80', [ANNOTATIONS.stunnerPorts]: '{"http":81,"https":443}' };
    const { requests } = serviceClaims(serviceRecord('web', annotations, { ports: PORTS }));
    expect(requests.map(({ port }) => port)).toEqual([80, 443]);
  });
});

describe('port ranges', () => {
  test('reads ranges, single ports and the default protocol', () => {
    const { value, flaws } = parseRanges('["10000-20000/UDP", 21100 – 21110,\n5060/sctp,]');
    expect(value.map(formatPorts)).toEqual(['10000-20000/udp', '21100-21110/tcp', '5060/sctp']);
    expect(flaws).toEqual([]);
  });

  test.each(['20-10/udp', '0-10/udp', '1-65536', '1-2-3', '10-20/icmp', '-20', 'rtp'])(
    '%j voids only itself',
    (entry) => {
      const { value, flaws } = parseRanges(`${entry}, 100-200/udp`);
      expect(value.map(formatPorts)).toEqual(['100-200/udp']);
      expect(flaws).toMatchObject([{ severity: 'error', cause: expect.stringContaining(`"${entry}"`) }]);
    },
  );

  test('warns of the ephemeral ports, and keeps the range', () => {
    expect(parseRanges('40000-40010/udp')).toMatchObject({
      value: [{ first: 40000 }],
      flaws: [{ severity: 'warning' }],
    });
  });
});

describe('any text at all', () => {
  function parseEverywhere(text) {
    const annotations = Object.fromEntries(Object.values(ANNOTATIONS).map((key) => [key, text]));
    const messages = [
      ...serviceClaims(serviceRecord('web', annotations, { ports: PORTS })).problems,
      ...podClaims(podRecord('web', annotations)).problems,
    ].map(describeDiagnostic);
    expect(messages.length).toBeLessThanOrEqual(60);
    for (const message of messages) expect(message).toMatch(/^[^\n\r]{1,1000}$/);
  }

  test('gives a few short one-line problems, and never throws', () => {
    fc.assert(fc.property(anyAnnotationText, parseEverywhere), { seed: 1, numRuns: 3000 });
  });

  // A quadratic parser would need minutes for each of these. `npm run bench -- --only parsers` times them.
  test.each(longAnnotations(256 * 1024))('is as safe at 256 KiB of %s', (_name, text) => parseEverywhere(text));
});
