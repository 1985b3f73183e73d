#!/usr/bin/env bash
# Checks that `skep attach` streams events, and that an interrupt leaves nothing behind.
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
echo 'skep attach: passed'
