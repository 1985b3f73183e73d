#!/usr/bin/env bash
# What the guest's tests of events share. It leaves them in a new folder, with the target `events`.
[[ ${SKEP_IN_GUEST-} ]] || { echo "this probes the kernel, so it is for a guest" >&2 && exit 2; }
skep=$(realpath "$1/skep") built=$(realpath "$1/tests/events")
cd "$(mktemp -d)" || exit
cp "$built" events
# shellcheck disable=SC2034
probes=(syscalls:sys_enter_getppid kprobe:__x64_sys_getppid/max-stack=3/ uprobe:./events:probed
  usdt:./events:events:called)

# Arguments: an event, a pattern, and the least and most that its stacks may add up to.
expect() {
  "$skep" report out.pprof --event "$1" --format folded "${@:5}" >out.folded
  local sum
  sum=$(awk -v pattern="$2" '$0 ~ pattern { sum += $NF } END { print sum + 0 }' out.folded)
  echo "$1: $2: $sum"
  ((sum >= $3 && sum <= $4)) || { echo "that is not from $3 to $4" && cat out.folded && exit 1; }
}

# Arguments: flags. It returns once the profiler is sampling.
start_profiler() {
  : >notices
  "$skep" profile "$@" -o out.pprof 2>notices &
  profiler=$!
  until grep -q Ctrl-C notices; do
    kill -0 "$profiler" || { cat notices && exit 1; }
    sleep 0.2
  done
}

stop_profiler() {
  kill -TERM "$profiler"
  wait "$profiler"
}
