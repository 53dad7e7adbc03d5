#!/bin/sh
# Process 1 of a guest. It does what the packages' scripts would have done, then starts systemd or only shell.sh.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mkdir -p /dev/shm /var/lib/poolport /srv/state
mount -t tmpfs tmpfs /dev/shm
mount --bind /srv/state /var/lib/poolport
ln -s /proc/self/fd /dev/fd
rm -rf /var/run
ln -s /run /var/run
echo 'root:x:0:0::/root:/bin/sh' > /etc/passwd
echo 'root:x:0:' > /etc/group
printf 'tcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n' > /etc/protocols
for program in iptables ip6tables; do
  for suffix in '' -save -restore; do ln -sf xtables-legacy-multi "/usr/sbin/$program$suffix"; done
done

if ! grep -q with-systemd /proc/cmdline; then
  mount -t tmpfs tmpfs /run
  exec sh /srv/shell.sh
fi

units=/etc/systemd/system
mkdir -p $units/multi-user.target.wants
cp /srv/poolport-boot.service $units/
# It stands in for kubelet, so the boot unit has to be done before the test can start anything.
cat > $units/kubelet.service <<END
[Service]
ExecStart=/bin/sh /srv/shell.sh
END
systemctl --root=/ enable poolport-boot.service nftables.service
systemctl --root=/ add-wants multi-user.target kubelet.service
systemctl --root=/ mask getty.target systemd-udevd.service systemd-udev-trigger.service systemd-logind.service \
  systemd-firstboot.service systemd-hwdb-update.service ldconfig.service
cat /proc/sys/kernel/random/uuid | tr -d - > /etc/machine-id
exec /lib/systemd/systemd --unit=multi-user.target
