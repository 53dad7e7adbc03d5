// Packets that no socket would send, and a way to see whether they arrived.
import ipaddr from 'ipaddr.js';
import { onTestFinished } from 'vitest';

// Perl, because Node has no raw sockets. With a wait, it ends as soon as anything comes back, an ICMP error included.
const SEND = `
  use Socket qw(:DEFAULT :addrinfo);
  my ($address, $protocol, $packet, $wait) = @ARGV;
  my (undef, $peer) = getaddrinfo($address, '', { flags => AI_NUMERICHOST, socktype => SOCK_RAW });
  socket(my $socket, $peer->{family}, SOCK_RAW, $protocol) or die "socket: $!";
  connect($socket, $peer->{addr}) or die "connect: $!";
  send($socket, pack('H*', $packet), 0) or die "send: $!";
  vec(my $readable = '', fileno($socket), 1) = 1;
  select($readable, undef, undef, $wait);`;

export function sendRaw(from, address, protocol, packet, waitSeconds = 0) {
  return from.run('perl', '-e', SEND, address, `${protocol}`, packet.toString('hex'), `${waitSeconds}`);
}

// Several times as fast as Node, which matters for a gap of microseconds. It ends by itself within ten minutes.
const FLOOD = `
  use Socket qw(:DEFAULT :addrinfo);
  my ($rounds, $stopped, @targets) = (0, 0);
  while (my ($address, $port, $length) = splice(@ARGV, 0, 3)) {
    my (undef, $peer) = getaddrinfo($address, $port, { flags => AI_NUMERICHOST, socktype => SOCK_DGRAM });
    socket(my $socket, $peer->{family}, SOCK_DGRAM, 0) or die "socket: $!";
    push @targets, [$socket, 'x' x ($length - 8), $peer->{addr}];
  }
  $SIG{TERM} = $SIG{ALRM} = sub { $stopped = 1 };
  alarm 600;
  $| = 1;
  print "sending\\n";
  for (; !$stopped; $rounds++) { send($_->[0], $_->[1], 0, $_->[2]) or die "send: $!" for @targets }
  print "$rounds\\n";`;

/** Sends datagrams of these lengths to the targets in turn. Returns a function that stops, and tells how many each was sent. */
export async function flood(from, targets) {
  const args = targets.flatMap(({ address, port, length }) => [address, `${port}`, `${length}`]);
  const sender = from.start(['perl', '-e', FLOOD, ...args]);
  onTestFinished(() => sender.stop());
  await sender.until('its first datagram', () => sender.lines.includes('sending'));
  return async () => {
    await sender.stop('SIGTERM');
    return Number(sender.lines.at(-1));
  };
}

let counters = 0;

/** Counts the packets that arrive at a host and match this nft expression, until the end of the test. */
export async function countArrivals(host, match, verdict = '') {
  const table = `table inet arrivals${counters++}`;
  const rule = `${match} counter ${verdict}`;
  await host.run('nft', `${table} { chain in { type filter hook prerouting priority -300; ${rule}; }; }`);
  onTestFinished(() => host.run('nft', `add ${table}; delete ${table}`));
  return async () => Number((await host.run('nft', `list ${table}`)).match(/packets (\d+)/)[1]);
}

const TCP_FLAGS = { FIN: 1, SYN: 2, ACK: 16 };

/** With a right checksum, and sequence numbers that almost surely lie outside any connection's window. */
export function tcpSegment({ from, to, fromPort, toPort, flags = 'ACK' }) {
  const segment = Buffer.alloc(20);
  segment.writeUInt16BE(fromPort, 0);
  segment.writeUInt16BE(toPort, 2);
  segment.writeUInt32BE(0x1234_5678, 4); // sequence number
  segment.writeUInt32BE(0x8765_4321, 8); // acknowledgement number
  segment.writeUInt8(5 << 4, 12); // header length
  for (const flag of flags.split(' ')) segment[13] |= TCP_FLAGS[flag];
  segment.writeUInt16BE(1000, 14); // window
  const covered = Buffer.from([...[from, to].flatMap((ip) => ipaddr.parse(ip).toByteArray()), 0, 6, 0, 20, ...segment]);
  let sum = 0;
  for (let offset = 0; offset < covered.length; offset += 2) sum += covered.readUInt16BE(offset);
  segment.writeUInt16BE(0xffff - (sum % 0xffff), 16);
  return segment;
}
