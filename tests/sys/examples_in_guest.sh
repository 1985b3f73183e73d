#!/usr/bin/env bash
# Attaches the examples that have hooks, and checks that each does what its tests say.
set -euo pipefail
# shellcheck source=tests/sys/attached.sh
source "$(dirname "$0")/attached.sh"

attach "$build/examples/opens.o" --set only_parent=$$
cat /etc/passwd /missing >/dev/null 2>&1 &
reader=$!
wait $reader || true
wait_for "\"pid\": $reader, \"parent\": $$, \"result\": 3, \"comm\": \"cat\", \"path\": \"/etc/passwd\"" "$scratch/out"
wait_for '"result": -2, "comm": "cat", "path": "/missing"' "$scratch/out"
detach

chmod 777 "$scratch"
install -m 666 /dev/null "$scratch/motd"
install -m 666 /dev/null "$scratch/other"
echo "{\"protected_files\": {\"$(stat -c %i "$scratch/motd")\": 0}}" >"$scratch/maps.json"
attach "$build/examples/guard.o" --maps "$scratch/maps.json"
as_user() { setpriv --reuid 1000 --regid 1000 --clear-groups sh -c "$1" 2>/dev/null; }
! as_user "echo >$scratch/motd" || fail 'let a user write'
as_user "cat $scratch/motd && echo >$scratch/other" || fail 'refused too much'
echo >"$scratch/motd"
wait_for '{"map": "refusals", "value": {"uid": 1000, "path": ' "$scratch/out"
detach
wait_for '"value": 1}' "$scratch/out"

attach "$build/examples/tracker.o" --interface lo --set idle_seconds=1
perl -MIO::Socket::INET -e '$s = IO::Socket::INET->new(Proto => "udp", LocalAddr => "127.0.0.1:53");
                            $s->send("x", 0, $s->sockname) for 1..3'
wait_for '"destination_port": 13568}, "packets": 3}' "$scratch/out"
detach
wait_for '"flows": []' "$scratch/out"
echo 'the examples, attached: passed'
