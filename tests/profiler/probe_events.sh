#!/usr/bin/env bash
# Samples tracepoints, probes and allocations in a guest, and a cgroup that is a pod's.
set -euo pipefail
# shellcheck source=tests/profiler/events_in_guest.sh
source "$(dirname "$0")/events_in_guest.sh"

# Another process does the same meanwhile, and is left out.
while :; do ./events calls 10 >/dev/null && sleep 1; done &
"$skep" profile "${probes[@]/#/-e}" -e alloc/period=20000/ -o out.pprof -- \
  sh -c './events calls 50; ./events allocations 1000; true' >/dev/null
kill $!
for event in "${probes[0]}" "${probes[@]:2}"; do
  expect "$event" '_start;.*;main;most;calls;probed' 150 150
  expect "$event" '_start;.*;main;rest;calls;probed' 50 50
done
expect kprobe:__x64_sys_getppid 'too deep.;calls;probed;syscall;.*getppid' 200 200
expect alloc '_start;.*;main;most;allocations' 10000000 14000000
expect alloc '_start;.*;main;rest;allocations' 3000000 5000000
expect alloc-live ';most;' 0 0
expect alloc-live '_start;.*;main;rest;allocations' 3000000 5000000

id=$(printf 'cd%.0s' {1..32})
echo +pids >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p "/sys/fs/cgroup/cri-containerd-$id.scope" /var/log/containers
ln -s /nowhere "/var/log/containers/cart-7d9f_shop_side-car-$id.log"
start_profiler --cgroup "/sys/fs/cgroup/cri-containerd-$id.scope" -e "${probes[0]}"
./events calls 7 >/dev/null
sh -c "echo 0 >/sys/fs/cgroup/cri-containerd-$id.scope/cgroup.procs; ./events calls 10; sleep 1" >/dev/null
stop_profiler
expect "${probes[0]}" 'calls;probed' 40 40 --label 'k8s.pod.name=^cart-7d9f$' \
  --label 'k8s.namespace.name=^shop$' --label 'k8s.container.name=^side-car$'

cp "$skep" skep
chmod 777 .
if setpriv --reuid=65534 --regid=65534 --clear-groups ./skep profile -e alloc -- true 2>notices; then exit 1; fi
grep 'event alloc needs the kernel engine: .*lacks CAP_BPF' notices
echo 'skep profile -e: passed'
