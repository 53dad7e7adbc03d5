/** Ends the program with one line, which names the cause and the fix. Status 2 is bad usage or unreadable input. */
export class Fatal extends Error {
  readonly exitCode: 1 | 2;

  constructor(message: string, exitCode: 1 | 2 = 1) {
    super(message);
    this.exitCode = exitCode;
  }
}
