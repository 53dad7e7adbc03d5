const SERIES = [
  ['endpoint change', 'kube-proxy', '#8a8f98'],
  ['endpoint change', 'poolport --serve all', '#1f6feb'],
  ['closing a port', 'poolport beside kube-proxy', '#1a7f64'],
  ['opening a port', 'poolport beside kube-proxy', '#b8860b'],
];
const [LEFT, DECADE, ROW, WIDTH] = [340, 110, 22, 860];
const x = (ms) => LEFT + DECADE * Math.log10(Math.max(1, ms));
const text = (left, top, content, extra = '') => `<text x="${left}" y="${top}" ${extra}>${content}</text>`;

/** Median and p99 of each kind of change, on a logarithmic axis. */
export function plot(rows) {
  const marks = [];
  let y = 44;
  for (const services of new Set(rows.map((row) => row.services))) {
    y += ROW + 8;
    marks.push(text(16, y, `${services.toLocaleString('en')} Services`, 'font-weight="bold"'));
    for (const [measure, subject, colour] of SERIES) {
      const row = rows.find((one) => one.services === services && one.measure === measure && one.subject === subject);
      if (!row) continue;
      y += ROW;
      marks.push(
        text(16, y, `${subject}: ${measure}`),
        `<path d="M${x(row.median)} ${y - 4}H${x(row.p99)}" stroke="${colour}" stroke-width="2"/>`,
        `<circle cx="${x(row.median)}" cy="${y - 4}" r="5" fill="${colour}"/>`,
        text(x(row.p99) + 10, y, `${row.median} ms`),
      );
    }
  }
  const axis = ['1 ms', '10 ms', '100 ms', '1 s', '10 s'].flatMap((label, power) => [
    `<path d="M${x(10 ** power)} 56V${y + 10}" stroke="#ddd"/>`,
    text(x(10 ** power), y + 28, label, 'text-anchor="middle"'),
  ]);
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${y + 44}" font-family="sans-serif" font-size="13" fill="#222">`,
    '<title>Latency of a change</title><rect width="100%" height="100%" fill="#fff"/>',
    text(16, 26, 'From the API write to the first packet with the new answer', 'font-size="16" font-weight="bold"'),
    text(16, 46, 'The dot and the figure are the median; the line runs to p99.'),
    ...axis,
    ...marks,
    '</svg>\n',
  ].join('\n');
}
