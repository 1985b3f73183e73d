#!/usr/bin/env bash
# Samples tracepoints, probes and allocations in processes that are running already: with -p, and
# with --all.
set -euo pipefail
# shellcheck source=tests/profiler/events_in_guest.sh
source "$(dirname "$0")/events_in_guest.sh"

# Arguments: the command, which stops itself.
start_stopped() {
  STOPS=1 "$@" >/dev/null &
  until grep -q '^State:.T' /proc/$!/status; do sleep 0.1; done
}

# As in a container, the allocator is not the system's.
cp "$(gcc -print-file-name=libc.so.6)" .

for scope in -p --all; do
  start_stopped ./events calls 50 && caller=$!
  start_stopped env LD_LIBRARY_PATH="$PWD" ./events allocations 1000 && allocator=$!
  start_stopped ./events calls 10 && stranger=$!
  start_stopped sh -c 'kill -STOP $$; unset STOPS; ./events calls 5; true' && parent=$!
  if [[ $scope == -p ]]; then
    rounds=55 flags=(-p "$caller,$allocator,$parent,$(sleep 1000 >/dev/null & echo $!)")
  else
    rounds=65 flags=(--all)
  fi
  start_profiler "${flags[@]}" "${probes[@]/#/-e}" -e alloc/period=20000/
  kill -CONT "$caller" "$allocator" "$stranger" "$parent"
  wait "$caller" "$allocator" "$stranger" "$parent"
  stop_profiler
  echo "skep profile $scope: $(grep -m1 -o '[0-9]* samples.*engine' notices)"
  for event in "${probes[0]}" "${probes[@]:2}"; do
    expect "$event" '_start;.*;main;most;calls;probed' $((3 * rounds)) $((3 * rounds))
    expect "$event" '_start;.*;main;rest;calls;probed' $rounds $rounds
  done
  expect kprobe:__x64_sys_getppid 'too deep.;calls;probed;syscall;.*getppid' $((4 * rounds)) $((4 * rounds))
  expect alloc '_start;.*;main;most;allocations' 10000000 14000000
  expect alloc '_start;.*;main;rest;allocations' 3000000 5000000
  expect alloc-live ';most;' 0 0
  expect alloc-live '_start;.*;main;rest;allocations' 3000000 5000000
  [[ ! $(</sys/kernel/tracing/uprobe_events) ]] || { echo 'uprobes are left behind' && exit 1; }
done
echo 'skep profile -e, with -p and --all: passed'
