import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { absentJudge } from '../../dataplane/conntrack/flow-judge.ts';
import { closedPorts } from '../../dataplane/conntrack/suspects.ts';
import { sweepOnce } from '../../dataplane/conntrack/sweeper.ts';
import { explainNft } from '../../dataplane/nft/features.ts';
import { SetReader } from '../../dataplane/nft/set-reader.ts';
import { removeTable } from '../../dataplane/nft/table.ts';
import { socketIn } from '../../model/status.ts';
import { FILES } from '../../state/files.ts';
import { lockStateDir } from '../../state/lock.ts';
import { Fatal, messageOf } from '../../util/errors.ts';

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
