#!/usr/bin/env bash
# Checks that `skep attach` streams events, extends and iterates, and leaves nothing behind.
set -euo pipefail
# shellcheck source=tests/sys/attached.sh
source "$(dirname "$0")/attached.sh"

attach "$build/tests/events.o"
wait_for 'attached 1 program' "$scratch/err"
perl -e 'getpgrp(4242)'
wait_for '{"map": "ring", "value": {"asked": 4242, "command": "perl"}}' "$scratch/out"
wait_for '{"printk": "asked about 4242"}' "$scratch/out"
detach
wait_for '"total": [{"key": 0, "value": 1}]' "$scratch/out"
[[ -z $(ls /sys/kernel/tracing/instances) ]] || fail 'left a tracing instance behind'

hooks=$build/tests/hooks.o
attach "$hooks" --prog on_xdp --prog on_tc --interface lo --legacy
kill -KILL "$skep"
wait "$skep" 2>/dev/null || true
attach "$hooks" --prog extensible_by_another --interface lo
wait_for 'removed what an earlier run left behind: program on_xdp on lo' "$scratch/err"
[[ $(tc qdisc show dev lo) != *clsact* ]] || fail 'left a discipline behind'

"$build/skep" attach "$hooks" --prog replacement --on-program extensible_by_another \
  --pin-links /sys/fs/bpf/links --duration 0 >/dev/null 2>&1
echo >/dev/udp/127.0.0.1/9
detach
wait_for '"seen": 42' "$scratch/out"
rm -r /sys/fs/bpf/links

"$build/skep" attach "$hooks" --prog each_task --json >"$scratch/out"
wait_for '{"iterator": "each_task", "line": "x"}' "$scratch/out"
echo 'skep attach: passed'
