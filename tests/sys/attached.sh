#!/usr/bin/env bash
# For scripts that check `skep attach` in a guest. Their first argument is the build's folder.
build=$1 scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
[[ ${SKEP_IN_GUEST-} ]] || { echo "this attaches to the kernel: use scripts/test-in-guest" >&2 && exit 2; }

fail() {
  echo "skep attach: $1" >&2
  cat "$scratch/out" "$scratch/err" >&2
  exit 1
}

wait_for() {
  for _ in {1..600}; do
    grep -qF "$1" "$2" && return
    sleep 0.1
  done
  fail "never said: $1"
}

attach() {
  : >"$scratch/out" 2>"$scratch/err"
  "$build/skep" attach "$@" --json >"$scratch/out" 2>"$scratch/err" &
  skep=$!
  wait_for 'attached ' "$scratch/err"
}

detach() {
  kill -TERM "$skep"
  wait "$skep" || fail "exited with $?"
}
