import fc from 'fast-check';

const PIECES = [
  ...['http', 'https', 'dns', 'foo', '-foo', '*', '80', '443', '65536', '100-200', '/udp', '/tcp', 'in', 'notin'],
  ...[',', ',', '=', ':', '\n', ' ', '"', '{', '}', '[', ']', '(', ')', '!', '-', '\\', '\0', '，', '__proto__'],
  ...['; flush ruleset', ' . ', '@closed', '$x', '#', 'include "/etc/passwd"'],
];

/** Nearly valid annotations, nft syntax and plain noise. */
export const anyAnnotationText = fc.oneof(
  { weight: 4, arbitrary: fc.array(fc.constantFrom(...PIECES), { maxLength: 16 }).map((pieces) => pieces.join('')) },
  { weight: 1, arbitrary: fc.string({ unit: 'binary' }) },
  { weight: 1, arbitrary: fc.json() },
);

/** Named texts of about this length, in the shapes that make careless parsers quadratic. */
export function longAnnotations(length) {
  const repeated = [
    ' ',
    '[',
    '"',
    'a',
    'a.',
    'a,',
    'a,-',
    '1-',
    '-',
    '(',
    'http=80,',
    '1-65535/udp,',
    'k in (a,',
    '{"a":',
  ];
  const numbered = (make) =>
    Array.from({ length: length / 8 }, (_, index) => make(index))
      .join(',')
      .slice(0, length);
  return [
    ...repeated.map((unit) => [JSON.stringify(unit), `x${unit.repeat((length - 2) / unit.length)}x`]),
    ['nested lists', '['.repeat(length)],
    ['pool names', numbered((index) => `-p${index}`)],
    ['requests', numbered((index) => `http=${index + 1}`)],
    ['ranges', numbered((index) => `${index + 1}-65535`)],
  ];
}
