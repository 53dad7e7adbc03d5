import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { Sweeper } from '../../dataplane/conntrack/sweeper.ts';
import { closedDatagramPorts } from '../../dataplane/nft/attempts.ts';
import { explainNft } from '../../dataplane/nft/features.ts';
import { Nft } from '../../dataplane/nft/nft.ts';
import { removeTable } from '../../dataplane/nft/table.ts';
import { describeDiagnostic } from '../../model/diagnostics.ts';
import { socketIn } from '../../model/status.ts';
import { FILES } from '../../state/files.ts';
import { lockStateDir } from '../../state/lock.ts';
import { systemClock } from '../../util/clock.ts';
import { Fatal, messageOf } from '../../util/errors.ts';
import { systemExec } from '../../util/exec.ts';
import { complain } from '../terminal.ts';

export async function cleanup(stateDir: string, programs: readonly string[]): Promise<void> {
  // A running agent would put the table straight back.
  if (existsSync(stateDir)) lockStateDir(stateDir);

  const nft = new Nft({ programs });
  const closed = await closedDatagramPorts(nft).catch(() => []);
  try {
    await removeTable(nft);
  } catch (error) {
    throw error instanceof Fatal ? error : new Fatal(describeDiagnostic(await explainNft(nft, error)));
  } finally {
    nft.close();
  }

  // Only our own files, in case the flag names the wrong directory.
  const files = Object.values(FILES).flatMap((name) =>
    ['', '.tmp', '.rejected'].map((suffix) => join(stateDir, name + suffix)),
  );
  try {
    for (const file of [...files, socketIn(stateDir)]) rmSync(file, { force: true });
  } catch (error) {
    throw new Fatal(`the table is removed, but not the saved state (${messageOf(error)}); make ${stateDir} writable`);
  }
  const refused = closed.map((ports) => ({ ports, cause: 'released' as const }));
  await new Sweeper(systemExec, systemClock).sweep(refused).catch((error) => {
    complain(`UDP clients that were refused must pause or reconnect (${messageOf(error)})`);
  });
  console.log(`removed table inet poolport and the saved state in ${stateDir}`);
}
