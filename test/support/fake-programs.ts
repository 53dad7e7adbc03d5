// Stand-ins for nft and conntrack, for what takes real time or cannot be had on demand. They keep one table, as text.
import { EventEmitter } from 'node:events';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { ToolError } from '../../agent/util/exec.ts';

export class FakePrograms {
  /** As the last load declared it. */
  table: string | undefined;
  /** The kind of each call so far: `load`, `edit`, `list`, `read` or `conntrack`. */
  calls: string[] = [];
  /** By kind of call: `fail`, `hang` or `slow`, which takes a second. */
  faults: Record<string, string> = {};
  #clock;
  #holder;

  constructor(clock) {
    this.#clock = clock;
  }

  count(kind) {
    return this.calls.filter((call) => call === kind).length;
  }

  async run(program, _args, { input, signal, timeoutMs } = {}) {
    if (signal !== undefined && !(signal instanceof AbortSignal))
      throw new Error('The `cancelSignal` option must be an AbortSignal');
    const write = input?.includes('set stamp {') ? 'load' : 'edit';
    const kind = program === 'conntrack' ? program : input === undefined ? 'list' : write;
    this.calls.push(kind);
    if (this.faults[kind] === 'hang') {
      await new Promise((resolve) => {
        this.#clock.after(timeoutMs, resolve);
        signal?.addEventListener('abort', resolve);
      });
      throw new ToolError(`${program} failed: it hung`, 'hung');
    }
    if (this.faults[kind] === 'slow') await new Promise((resolve) => this.#clock.after(1000, resolve));
    else if (this.faults[kind]) throw new ToolError(`${program} failed: on purpose`, 'refused');
    if (kind === 'load') this.table = input;
    if (input?.includes(' holder ')) this.#holder = /(0x\w+) \. (0x\w+) \}; \}$/m.exec(input).slice(1).map(Number);
    if (kind !== 'list') return '';
    if (this.table === undefined) throw new ToolError('nft failed', 'refused', 'Error: No such file or directory');
    return this.table;
  }

  /** `nft -j -i`, in which every set but the stamp and the holder is empty. */
  start() {
    const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
    createInterface(stdin).on('line', async (line) => {
      await Promise.resolve();
      this.calls.push('read');
      if (this.faults.read === 'hang') return;
      if (this.faults.read) return stderr.write('Error: Could not process rule: Cannot allocate memory\n');
      if (this.table === undefined) return stderr.write('Error: No such file or directory\n');
      const elem = line.endsWith(' stamp') ? [Number(/set stamp \{.*?\{ (\w+)/s.exec(this.table)[1])] : [];
      if (line.endsWith(' holder')) elem.push({ concat: this.#holder });
      stdout.write(`${JSON.stringify({ nftables: [{ set: { elem } }] })}\n`);
    });
    return Object.assign(new EventEmitter(), { stdin, stdout, stderr, stdio: [], kill() {} });
  }
}
