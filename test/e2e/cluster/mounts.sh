#!/bin/sh
# Usage: mounts.sh FOLDER
# Inside the node's namespaces: keeps the kubelet and containerd from changing the machine's files and settings.
set -eu
state=$1

for folder in lib log cache; do
  mkdir -p "$state/var/$folder"
  mount --bind "$state/var/$folder" "/var/$folder"
done

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  mount -t sysfs sysfs /sys
  mount -t cgroup2 cgroup2 /sys/fs/cgroup
  mkdir /sys/fs/cgroup/init
  while read -r pid; do echo "$pid" > /sys/fs/cgroup/init/cgroup.procs || true; done < /sys/fs/cgroup/cgroup.procs
  sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers > /sys/fs/cgroup/cgroup.subtree_control
else
  umount --recursive --lazy /sys/fs/cgroup
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  grep -v '^0:' /proc/self/cgroup | while IFS=: read -r _ controllers _; do
    folder=/sys/fs/cgroup/${controllers#name=}
    mkdir "$folder"
    case $controllers in name=*) controllers=none,$controllers ;; esac
    mount -t cgroup -o "$controllers" cgroup "$folder"
  done
fi

# These are machine-wide. The kubelet gets plain files that hold the values it insists on.
for folder in vm kernel fs; do mount --bind -o ro "/proc/sys/$folder" "/proc/sys/$folder"; done
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  file=$(mktemp -p /run)
  echo "${setting#*=}" > "$file"
  mount --bind "$file" "/proc/sys/${setting%=*}"
done

# These belong to the node's own network namespace.
echo 1 > /proc/sys/net/ipv4/ip_forward
echo 1 > /proc/sys/net/bridge/bridge-nf-call-iptables

mount --make-rshared /
