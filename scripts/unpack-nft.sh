#!/bin/sh
# Usage: unpack-nft.sh ROOT. A step of the Dockerfile.
# Unpacks Debian 13's nft, with its own loader and libraries, and writes ROOT/usr/local/bin/nft-1.1 to start it.
set -eu
root=$1 home=/opt/nft-1.1

# The base image's own mirrors, asked for the next release.
cd "$(mktemp -d)"
mkdir -p lists/partial
cp -R /etc/apt/sources.list* .
find . -type f -exec sed -i s/bookworm/trixie/g {} +
chown -R _apt .
set -- -o "Dir::Etc::SourceList=$PWD/sources.list" -o "Dir::Etc::SourceParts=$PWD/sources.list.d" \
  -o "Dir::State::Lists=$PWD/lists" -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache=
apt-get "$@" update
apt-get "$@" download nftables libnftables1 libnftnl11 libmnl0 libxtables12 libjansson4 libgmp10 \
  libedit2 libtinfo6 libbsd0 libmd0 libc6

mkdir -p "$root$home" "$root/usr/local/bin" "$root/var/lib/dpkg/status.d"
for package in *.deb; do
  dpkg-deb --extract "$package" "$root$home"
  # Where scanners look for packages that dpkg did not install.
  dpkg-deb --field "$package" > "$root/var/lib/dpkg/status.d/${package%%_*}"
done

loader=$(cd "$root" && echo ".$home"/usr/lib/*-linux-gnu/ld-linux*)
loader=${loader#.}
libraries=$(dirname "$loader")
rm -r "$root$libraries/gconv"
cat > "$root/usr/local/bin/nft-1.1" << EOF
#!/bin/sh
exec $loader --library-path $libraries $home/usr/sbin/nft "\$@"
EOF
chmod 755 "$root/usr/local/bin/nft-1.1"
"$root$loader" --library-path "$root$libraries" "$root$home/usr/sbin/nft" --version
