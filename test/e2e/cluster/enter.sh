#!/bin/sh
# Usage: enter.sh CGROUP COMMAND...
# Runs the command in new namespaces and in a cgroup of its own, which a kubelet takes for the whole machine.
set -eu
name=$1
shift

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  # With cgroup v2, only a cgroup without processes can pass its controllers on, so the current one will not do.
  mkdir "/sys/fs/cgroup/$name"
  echo $$ > "/sys/fs/cgroup/$name/cgroup.procs"
else
  grep -v '^0:' /proc/self/cgroup | while IFS=: read -r _ controllers path; do
    parent=/sys/fs/cgroup/${controllers#name=}$path
    mkdir "$parent/$name"
    if [ "$controllers" = cpuset ]; then
      for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" > "$parent/$name/$file"; done
    fi
    echo $$ > "$parent/$name/cgroup.procs"
  done
fi
exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child "$@"
