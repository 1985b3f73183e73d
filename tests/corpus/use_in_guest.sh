#!/usr/bin/env bash
# Uses corpus objects as their users would, in a guest:
#
#   scripts/in-guest VERSION -- tests/corpus/use_in_guest.sh
#
# libbpf loads what skep has linked, and tracing tools report what this script does.
set -euo pipefail
skep=$(realpath "$(dirname "$0")/../../build/skep") corpus=${SKEP_CACHE:-$HOME/.cache/skep}/corpus
[[ -d /run/job ]] || { echo 'this attaches to the kernel: use scripts/in-guest' >&2 && exit 2; }
cd "$(mktemp -d)"

for pair in linked_funcs linked_maps linked_vars; do
  "$skep" link "$corpus/selftests/$pair"{1,2}.o -o $pair.o
  "$skep-libbpf-load" $pair.o
  echo "$pair: libbpf loaded it"
done

# Arguments: a tool, text that its report must hold, and a command that causes that.
watch() {
  : >notices
  "$skep" attach "$corpus/tools/$1.o" --json >report 2>notices &
  until grep -q attached notices; do
    kill -0 $! || { cat notices && exit 1; }
    sleep 0.2
  done
  bash -c "$3" &>/dev/null || true
  sleep 1
  kill -TERM $!
  wait $!
  # These objects describe no event in their BTF, so events come as hex.
  grep -qF "$(printf %s "$2" | od -An -tx1 | tr -d ' \n')" report ||
    { echo "$1 did not report $2" && head -c 1000 notices report && exit 1; }
  echo "$1: reported it"
}

cp /bin/true short-lived
watch opensnoop /no/such/file 'cat /no/such/file'
watch statsnoop /no/such/path 'perl -e "stat q(/no/such/path)"'
watch exitsnoop short-lived ./short-lived
