import { existsSync, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import type { Logger } from 'pino';
import type { Node } from '../model/objects.ts';
import { MODE_LABEL, MODES, type Mode, type Settings } from '../model/settings.ts';
import { FILES } from '../state/files.ts';
import { orNothing } from '../util/errors.ts';
import { LogOnce } from '../util/log-once.ts';
import { quote } from '../util/text.ts';
import { Wakeup } from '../util/wait.ts';

/** For a state directory that cannot be watched, or that was replaced. */
const POLL_MS = 5000;

/** The file wins over the Node's label, which wins over the flag. The file works even with no API server. */
export class ModeSwitch {
  readonly #flag: Mode;
  readonly #file: string;
  readonly #badLabel: LogOnce;
  #disabled: boolean;

  constructor({ mode, stateDir }: Settings, log: Logger) {
    this.#flag = mode;
    this.#file = join(stateDir, FILES.disabled);
    this.#badLabel = new LogOnce((message) => log.warn(message));
    this.#disabled = existsSync(this.#file);
  }

  get disabled(): boolean {
    return this.#disabled;
  }

  modeOn(node: Node | undefined): Mode {
    const label = node?.labels[MODE_LABEL];
    const labelled = MODES.find((mode) => mode === label);
    const ignored = label !== undefined && labelled === undefined;
    this.#badLabel.set(
      ignored ? `the Node label ${MODE_LABEL}=${quote(label)} is ignored; use one of: ${MODES.join(', ')}` : undefined,
    );
    return this.#disabled ? 'off' : (labelled ?? this.#flag);
  }

  async watchFile(changed: () => void, signal: AbortSignal): Promise<void> {
    const wakeup = new Wakeup();
    const look = (): void => wakeup.notify();
    orNothing(() => watch(dirname(this.#file), { signal }, look).on('error', look));
    for (; !signal.aborted; await wakeup.wait(signal, POLL_MS)) {
      if (existsSync(this.#file) === this.#disabled) continue;
      this.#disabled = !this.#disabled;
      changed();
    }
  }
}
