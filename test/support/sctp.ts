// Many kernels have no SCTP sockets, and Node has none at all, but netfilter only needs to see a well-formed INIT.
import { sendRaw } from './raw.ts';

const SCTP = 132;

let sourcePort = 20_000;

/** Whether the first packet of a new SCTP association from `client` arrives in `pod`. */
export async function sctpReaches(pod, client, address, port) {
  await pod.run(
    'nft',
    `flush ruleset; add table inet test; add chain inet test in { type filter hook input priority 0; }
     add rule inet test in meta l4proto ${SCTP} counter`,
  );
  await sendRaw(client, address, SCTP, initPacket(sourcePort++, port), 2);
  return /packets [1-9]/.test(await pod.run('nft', 'list ruleset'));
}

/** RFC 9260, sections 3.1 and 3.3.2. */
function initPacket(from, to) {
  const packet = Buffer.alloc(32);
  packet.writeUInt16BE(from, 0);
  packet.writeUInt16BE(to, 2);
  packet.writeUInt8(1, 12); // chunk type: INIT
  packet.writeUInt16BE(20, 14); // chunk length
  packet.writeUInt32BE(from, 16); // initiate tag
  packet.writeUInt32BE(65_535, 20); // receiver window
  packet.writeUInt16BE(1, 24); // outbound streams
  packet.writeUInt16BE(1, 26); // inbound streams
  packet.writeInt32LE(crc32c(packet), 8);
  return packet;
}

function crc32c(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0x82f63b78 : 0);
  }
  return ~crc;
}
