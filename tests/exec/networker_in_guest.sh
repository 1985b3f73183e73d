#!/usr/bin/env bash
# Checks that Linux prints what the tests of `skep exec` expect of it.
set -euo pipefail
build=$1

ip link set lo up
for subject in netlink poll sockmap; do
  timeout 20 "$build/skep-networker" "$build/tests/networker.o" $subject |
    diff - "$(dirname "$0")/$subject.expected"
done
