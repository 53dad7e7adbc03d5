import { codeOf, messageOf } from '../../util/errors.ts';

/** What is wrong with a file's content. The reader adds the file's name. */
export class Malformed extends Error {
  readonly line: number | undefined;

  constructor(cause: string, fix: string, line?: number) {
    super(`${cause}; ${fix}`);
    this.line = line;
  }
}

/** Reads `FILE:LINE: cause; fix`. */
export class ManifestError extends Error {
  /** The system failed, not the content, so the same file may be readable later. */
  readonly passing: boolean;

  constructor(file: string, error: unknown) {
    const line = error instanceof Malformed && error.line !== undefined ? `:${error.line}` : '';
    super(`${file}${line}: ${describe(error)}`);
    this.passing = codeOf(error) !== undefined;
  }
}

function describe(error: unknown): string {
  switch (codeOf(error)) {
    case 'ENOENT':
      return 'there is no such file or folder; check the path';
    case 'EACCES':
      return 'permission is denied; make it readable for this user';
    default:
      return messageOf(error);
  }
}
