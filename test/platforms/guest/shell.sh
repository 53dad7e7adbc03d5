#!/bin/sh
# Runs each line that the test sends, and answers with its output and a last line that has its status.
export LC_ALL=C PATH=/srv/bin:/usr/sbin:/usr/bin:/sbin:/bin
until port=$(ls /dev/vport*p1); do sleep 0.1; done
exec 3<> "$port"
echo '<end 0>' >&3
while read -r line <&3; do
  (eval "$line") < /dev/null > /run/output 2>&1 3>&-
  status=$?
  cat /run/output >&3
  printf '\n<end %s>\n' $status >&3
done
