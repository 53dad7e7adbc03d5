/** `unseen` is what a check could not look at; its fix tells how a person can. */
export const SEVERITIES = ['error', 'warning', 'note', 'unseen'] as const;

export interface Finding {
  readonly severity: (typeof SEVERITIES)[number];
  readonly cause: string;
  readonly fix: string;
}

function ofSeverity(severity: Finding['severity']): (cause: string, fix: string) => Finding {
  return (cause, fix) => ({ severity, cause, fix });
}

export const error = ofSeverity('error');
export const warning = ofSeverity('warning');
export const note = ofSeverity('note');
export const unseen = ofSeverity('unseen');
