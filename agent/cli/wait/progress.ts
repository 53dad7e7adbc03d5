import { LogOnce } from '../../util/log-once.ts';
import { complain } from '../terminal.ts';

const CLEAR_LINE = '\r\u001b[K';

/** One line on stderr that is rewritten in place. Only a terminal gets it, so that a pipeline's log stays short. */
export class ProgressLine {
  readonly #warning = new LogOnce((message) => {
    this.clear();
    complain(message);
  });
  #shown = '';

  show(text: string): void {
    if (process.stderr.isTTY && text !== this.#shown) process.stderr.write(CLEAR_LINE + text);
    this.#shown = text;
  }

  clear(): void {
    this.show('');
  }

  warn(message: string | undefined): void {
    this.#warning.set(message);
  }
}
