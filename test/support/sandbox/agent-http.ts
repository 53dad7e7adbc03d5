import { isOk, request } from '../../../agent/demo/http.ts';
import type { Strings } from './objects.ts';

const PORT = 9744;

/** What an agent serves over HTTP. */
export class AgentHttp {
  readonly #address: string;

  constructor(address: string) {
    this.#address = address;
  }

  url(path: string): string {
    return `http://${this.#address}:${PORT}${path}`;
  }

  isReady(): Promise<boolean> {
    return isOk(this.url('/readyz'));
  }

  isHealthy(): Promise<boolean> {
    return isOk(this.url('/healthz'));
  }

  /** Every sample of /metrics. */
  async metrics(): Promise<{ name: string; labels: Strings; value: number }[]> {
    const { body } = await request(this.url('/metrics'));
    return [...body.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name = '', labels = '', value]) => ({
      name,
      labels: Object.fromEntries([...labels.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, text]) => [key, text])),
      value: Number(value),
    }));
  }

  /** The sum of the samples that have these labels. Throws if there is none, so that a typo cannot read as zero. */
  async metric(name: string, labels: Strings = {}): Promise<number> {
    const samples = (await this.metrics()).filter(
      (sample) => sample.name === name && Object.entries(labels).every(([key, value]) => sample.labels[key] === value),
    );
    if (samples.length === 0) throw new Error(`${this.#address} has no sample of ${name} ${JSON.stringify(labels)}`);
    return samples.reduce((sum, { value }) => sum + value, 0);
  }
}
