// Many kernels have no SCTP sockets, and Node has none at all, but netfilter only needs to see a well-formed INIT.

const SCTP = 132;

// Sends one packet from a raw socket, then waits for whatever comes back: an ABORT, or an ICMP error.
const SEND = `
  use Socket qw(:DEFAULT :addrinfo);
  my ($address, $packet) = @ARGV;
  my (undef, $peer) = getaddrinfo($address, '', { flags => AI_NUMERICHOST, socktype => SOCK_RAW });
  socket(my $socket, $peer->{family}, SOCK_RAW, ${SCTP}) or die "socket: $!";
  connect($socket, $peer->{addr}) or die "connect: $!";
  send($socket, pack('H*', $packet), 0) or die "send: $!";
  vec(my $readable = '', fileno($socket), 1) = 1;
  select($readable, undef, undef, 2);`;

let sourcePort = 20_000;

/** Whether the first packet of a new SCTP association from `client` arrives in `pod`. */
export async function sctpReaches(pod, client, address, port) {
  await pod.run(
    'nft',
    `flush ruleset; add table inet test; add chain inet test in { type filter hook input priority 0; }
     add rule inet test in meta l4proto ${SCTP} counter`,
  );
  await client.run('perl', '-e', SEND, address, initPacket(sourcePort++, port).toString('hex'));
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
