// What the agent knows about the table in the kernel, and so what the next sync must do. Pure.

/** A `stamp` is the fingerprint of a table's fixed rules. */
export type TableState =
  | { readonly phase: 'unknown' }
  /** We wrote it, so a sync can send just the difference. */
  | { readonly phase: 'loaded'; readonly stamp: number }
  /** An earlier agent wrote it with our rules, so it is at least as new as the snapshot. Its elements are unknown. */
  | { readonly phase: 'adopted'; readonly stamp: number }
  | { readonly phase: 'outdated' }
  | { readonly phase: 'removed' };

export type TableEvent =
  | { readonly type: 'sync'; readonly stamp: number; readonly fromSnapshot: boolean; readonly changed: boolean }
  | { readonly type: 'inspected'; readonly stamp: number; readonly intact: boolean }
  | { readonly type: 'switch_off' }
  /** A write or a check failed, or a check found drift. */
  | { readonly type: 'fault' };

/** `inspect` is answered by `inspected`. `keep` changes no element, and only renews the guard. */
export type TableAction = 'load' | 'edit' | 'keep' | 'inspect' | 'adopt' | 'remove' | 'none';

/** The state assumes that the action succeeds. If it fails, a `fault` follows. */
export function nextTable(state: TableState, event: TableEvent): [TableState, TableAction] {
  switch (event.type) {
    case 'switch_off':
      return [{ phase: 'removed' }, state.phase === 'removed' ? 'none' : 'remove'];
    case 'fault':
      // Another agent's table may still be newer than our snapshot, so look again before replacing it.
      return [{ phase: state.phase === 'unknown' || state.phase === 'adopted' ? 'unknown' : 'outdated' }, 'none'];
    case 'inspected':
      return event.intact
        ? [{ phase: 'adopted', stamp: event.stamp }, 'adopt']
        : [{ phase: 'loaded', stamp: event.stamp }, 'load'];
    case 'sync': {
      const { stamp, fromSnapshot, changed } = event;
      if (state.phase === 'unknown' && fromSnapshot) return [state, 'inspect'];
      if (state.phase === 'loaded' && state.stamp === stamp) return [state, changed ? 'edit' : 'keep'];
      if (state.phase === 'adopted' && state.stamp === stamp && fromSnapshot && !changed) return [state, 'keep'];
      return [{ phase: 'loaded', stamp }, 'load'];
    }
  }
}
