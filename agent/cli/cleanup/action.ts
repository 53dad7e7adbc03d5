import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../async.ts';
import { explainNft } from '../../dataplane/features.ts';
import { absentJudge } from '../../dataplane/flow-judge.ts';
import { SetReader } from '../../dataplane/set-reader.ts';
import { closedPorts } from '../../dataplane/suspects.ts';
import { sweepOnce } from '../../dataplane/sweeper.ts';
import { removeTable } from '../../dataplane/table.ts';
import { Fatal } from '../../errors.ts';
import { socketIn } from '../../report/status.ts';
import { FILES } from '../../state/files.ts';
import { lockStateDir } from '../../state/lock.ts';

export async function cleanup(stateDir: string): Promise<void> {
  // A running agent would put the table straight back.
  if (existsSync(stateDir)) lockStateDir(stateDir);

  const reader = new SetReader();
  const refused = await closedPorts(reader).catch(() => []);
  reader.close();
  await removeTable().catch((error) => Promise.reject(new Fatal(explainNft(error))));

  // Only our own files, in case the flag names the wrong directory.
  const files = Object.values(FILES).flatMap((name) =>
    ['', '.tmp', '.rejected'].map((suffix) => join(stateDir, name + suffix)),
  );
  try {
    for (const file of [...files, socketIn(stateDir)]) rmSync(file, { force: true });
  } catch (error) {
    throw new Fatal(`the table is removed, but not the saved state (${messageOf(error)}); make ${stateDir} writable`);
  }
  await sweepOnce(refused, absentJudge()).catch((error) => {
    console.error(`poolport: UDP clients that were refused must pause or reconnect (${messageOf(error)})`);
  });
  console.log(`removed table inet poolport and the saved state in ${stateDir}`);
}
