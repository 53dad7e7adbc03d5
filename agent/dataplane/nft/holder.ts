// One agent per network namespace. The table names a socket of the agent that holds it, and the lock lasts while
// that socket exists. Only a process with NET_ADMIN can write the table, and nobody can choose a socket's inode,
// so an unprivileged process cannot hold the lock. A socket's name alone would not do: anyone may bind any name.
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { Fatal } from '../../util/errors.ts';
import { sameData } from '../../util/same-data.ts';
import { markText, type NftSet } from '../render/element.ts';
import { TABLE_NAME } from '../render/schema.ts';
import type { Nft } from './nft.ts';

/** Its one element is the number in the socket's name, and the socket's inode. */
const HOLDER: NftSet = { name: 'holder', key: ['mark', 'mark'] };

let ownSocket: Promise<readonly number[]> | undefined;

/** Commands that make this process the holder of the table. */
export async function holderText(): Promise<string> {
  const set = `set ${TABLE_NAME} ${HOLDER.name}`;
  const type = `type ${HOLDER.key.join(' . ')};`;
  const element = (await openSocket()).map(markText).join(' . ');
  return `add ${set} { ${type} }\nflush ${set}\nadd ${set} { ${type} elements = { ${element} }; }\n`;
}

export async function holdsTable(nft: Nft): Promise<boolean> {
  return sameData(await readHolder(nft), await openSocket());
}

/** Throws `Fatal` if a live agent other than this one holds the table. */
export async function refuseOtherHolder(nft: Nft): Promise<void> {
  // A table that cannot be read must not keep ports from closing.
  const holder = await readHolder(nft).catch(() => undefined);
  if (holder === undefined || sameData(holder, await ownSocket)) return;
  const [number = 0, inode = 0] = holder;
  if ((await inodeOf(number)) === inode)
    throw new Fatal(`another poolport agent in this network namespace holds table ${TABLE_NAME}; stop it first`);
}

async function readHolder(nft: Nft): Promise<number[] | undefined> {
  return (await nft.readSmall(HOLDER))?.[0]?.key.map(Number);
}

function openSocket(): Promise<readonly number[]> {
  const open = async (): Promise<number[]> => {
    const number = randomInt(1, 2 ** 32);
    const server = createServer((connection) => connection.destroy()).unref();
    await once(server.listen(`\0${nameOf(number)}`), 'listening');
    return [number, await inodeOf(number)];
  };
  ownSocket ??= open();
  return ownSocket;
}

/** As long as a name can be, so that no other socket's name has room to imitate this one's line in /proc. */
function nameOf(number: number): string {
  return `poolport-${number}`.padEnd(104, '-');
}

/** NaN when there is no such socket. The kernel prints a NUL as `@`, and a waiting connection with inode 0. */
async function inodeOf(number: number): Promise<number> {
  const sockets = await readFile('/proc/self/net/unix', 'latin1');
  return Number(new RegExp(` ([1-9]\\d*) @${nameOf(number)}@*$`, 'm').exec(sockets)?.[1]);
}
