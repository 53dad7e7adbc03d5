# An echo server and its clients inside a guest, for TCP and for SCTP, which Node has no sockets for.
#   serve PROTOCOL ADDRESS PORT NAME   answers each line as the sandbox's echo servers do
#   ask   PROTOCOL ADDRESS PORT        prints the server's name, `refused` or `timeout`
#   hold  PROTOCOL ADDRESS PORT        asks again and again on one connection, until it is reset
use strict;
use Socket qw(:DEFAULT :addrinfo);

my ($role, $protocol, $address, $port, $name) = @ARGV;
my (undef, $peer) = getaddrinfo($address, $port, { flags => AI_NUMERICHOST, socktype => SOCK_STREAM });
socket(my $socket, $peer->{family}, SOCK_STREAM, { tcp => 6, sctp => 132 }->{$protocol}) or die "socket: $!";
$| = 1;
$SIG{CHLD} = $SIG{PIPE} = 'IGNORE';

if ($role eq 'serve') {
  setsockopt($socket, SOL_SOCKET, SO_REUSEADDR, 1);
  bind($socket, $peer->{addr}) && listen($socket, 16) or die "listen: $!";
  print "listening\n";
  while (1) {
    accept(my $client, $socket) or next;
    next if fork;
    close $socket;
    syswrite($client, qq({"server":"$name"}\n)) while sysread($client, my $line, 100);
    exit;
  }
}

sub finish { print "$_[0]\n"; exit }
$SIG{ALRM} = sub { finish('timeout') };
alarm($role eq 'ask' ? 5 : 300);
connect($socket, $peer->{addr}) or finish('refused');
while (1) {
  my $reply;
  syswrite($socket, "?\n") && sysread($socket, $reply, 100) or finish('refused');
  print $reply =~ /"server":"(.*?)"/, "\n";
  exit if $role eq 'ask';
  select(undef, undef, undef, 0.2);
}
