const started = performance.now();

export function progress(text) {
  console.error(`[${((performance.now() - started) / 1000).toFixed(0).padStart(4)} s] ${text}`);
}

/** By nearest rank, so with under 100 samples the 99th is the largest. */
export function percentile(samples, percent) {
  return samples.toSorted((a, b) => a - b)[Math.ceil((samples.length * percent) / 100) - 1];
}

const round = (value) => Number(value.toPrecision(3));

export class Results {
  rows = [];

  constructor(environment) {
    this.environment = environment;
  }

  /** Returns what a scenario records with. */
  at(services) {
    return (measure, subject, unit, ...samples) => {
      const [median, p99] = [50, 99].map((percent) => round(percentile(samples, percent)));
      this.rows.push({ services, measure, subject, unit, median, p99, samples: samples.map(round) });
      progress(`  ${measure}, ${subject}: ${median} ${unit}`);
    };
  }

  table() {
    const rows = this.rows.map(({ services, measure, subject, unit, median, p99, samples }) => [
      services,
      measure,
      subject,
      `${median} ${unit}`,
      samples.length > 1 ? `${p99} ${unit}` : '',
      samples.length,
    ]);
    const head = ['Services', 'Measure', 'Of', 'Median', 'p99', 'Samples'];
    const lines = [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`);
    return `${Object.values(this.environment).join('; ')}\n\n${lines.join('\n')}\n`;
  }
}
