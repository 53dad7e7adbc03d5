// Stand-ins for nft, conntrack and socat, for what takes real time or cannot be had on demand. They keep one table, as text.
import { EventEmitter } from 'node:events';
import { createInterface } from 'node:readline';
import { PassThrough } from 'node:stream';
import { ToolError } from '../../agent/util/exec.ts';

export class FakePrograms {
  /** The kind of each call so far: `load`, `edit`, `list`, `read` or `conntrack`. */
  calls: string[] = [];
  /** By kind of call: `fail`, `hang` or `slow`, which takes a second. `socat` can only hang. */
  faults: Record<string, string> = {};
  hasSocat = true;
  #clock;
  #holder;
  #table;
  #socat;

  constructor(clock) {
    this.#clock = clock;
  }

  /** As the last load declared it. */
  get table() {
    return this.#table;
  }

  set table(text) {
    this.#table = text;
    if (!this.faults.socat) this.#socat?.emit('close', 0);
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
    if (input !== undefined) this.table = kind === 'load' ? input : this.table;
    if (input?.includes(' holder ')) this.#holder = /(0x\w+) \. (0x\w+) \}; \}$/m.exec(input).slice(1).map(Number);
    if (kind !== 'list') return '';
    if (this.table === undefined) throw new ToolError('nft failed', 'refused', 'Error: No such file or directory');
    return this.table;
  }

  start(program) {
    const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
    const child = Object.assign(new EventEmitter(), { stdin, stdout, stderr, stdio: [], kill() {} });
    if (program !== 'socat') this.#answerReads(child);
    else if (!this.hasSocat) queueMicrotask(() => child.emit('error', { code: 'ENOENT' }));
    else {
      this.#socat = child;
      stderr.write('socat[1] N starting data transfer loop with FDs [0,1] and [5,5]\n');
    }
    return child;
  }

  /** `nft -j -i`, in which every set but the stamp and the holder is empty. */
  #answerReads({ stdin, stdout, stderr }) {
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
  }
}
