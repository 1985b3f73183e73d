#!/usr/bin/env bash
# Runs deploy/skep-profiler.service under systemd, with a collector that has OTLP's own definitions.
# Arguments: the build folder, and a Python that has those.
set -euo pipefail
[[ ${SKEP_IN_GUEST-} ]] || { echo "this profiles every process: use scripts/test-agent" >&2 && exit 2; }
root=$(realpath "$(dirname "$0")/../..")

# systemd must be process 1, so it gets a namespace. This script starts again there, as its child.
if [[ ! ${UNDER_SYSTEMD-} ]]; then
  cp "$1/skep" "$1/tests/spans" /usr/bin
  mkdir -p /run/units/skep-profiler.service.d
  cd /run/units
  cp "$root/deploy/skep-profiler.service" .
  # There is no journal, nor anything else of a boot.
  printf '[Service]\nStandardOutput=append:/run/notices\n' >skep-profiler.service.d/log.conf
  for target in sysinit basic network-online shutdown; do
    printf '[Unit]\nDefaultDependencies=no\n' >$target.target
  done
  cd /run
  SYSTEMD_UNIT_PATH=/run/units container=guest unshare --pid --mount --fork --mount-proc \
    /lib/systemd/systemd --unit=basic.target &>boot &
  until systemd=$(pgrep -P $!) && [[ -S /proc/$systemd/root/run/systemd/private ]]; do
    kill -0 $! || { cat boot && exit 1; }
    sleep 0.5
  done
  UNDER_SYSTEMD=1 exec nsenter --target "$systemd" --pid --mount "$root/tests/profiler/service.sh" "$@"
fi

cd /run
fail() { echo "$1" && cat notices collector && grep -v '"skep"' samples | tail && exit 1; }

# Arguments: what is awaited, and a command that tells of it.
await() {
  local deadline=$((SECONDS + 180))
  while ((SECONDS < deadline)); do
    "${@:2}" && echo "$1" && return
    sleep 3
  done
  fail "never: $1"
}

"$2" "$root/tests/cli/otlp_receiver.py" grpc 4317 >samples 2>collector &
echo OTEL_EXPORTER_OTLP_HEADERS=token=secret >/etc/default/skep-profiler
systemctl start skep-profiler
await 'it starts' grep -qs Ctrl-C notices

# Another user's program, from a home that only that user may read, in a pod.
id=$(printf 'cd%.0s' {1..32})
pod=/sys/fs/cgroup/cri-containerd-$id.scope
mkdir -p "$pod" /var/log/containers
ln -s /nowhere "/var/log/containers/cart-7d9f_shop_side-car-$id.log"
install -d -m 700 -o 4242 /home/cart
install -m 700 -o 4242 /usr/bin/spans /home/cart
(
  echo 0 >"$pod/cgroup.procs"
  exec nice setpriv --reuid=4242 --regid=4242 --clear-groups /home/cart/spans for-ever
) &
work=$!

hex() { printf %s "$1" | od -An -tx1 | tr -d ' \n'; }
has_sample() {
  local patterns
  printf -v patterns '(?=.*%s)' "$@"
  grep -qP "^$patterns" samples
}
in_pod=('"k8s.pod.name": "cart-7d9f"' '"k8s.namespace.name": "shop"' '"k8s.container.name": "side-car"'
  "\"container.id\": \"$id\"" '"token": "secret"')
await 'a whole stack has its pod and span' has_sample "${in_pod[@]}" '"_start;.*;main;serve;first;spin' \
  "\"trace_id\": \"$(hex 0123456789abcdef)\"" "\"span_id\": \"$(hex 'span one')\""
await 'one outside a span has none' has_sample "${in_pod[@]}" ';outside;' '"span_id": "0{16}"'
await "the kernel's frames have names" has_sample ';do_syscall_64;'

systemctl kill --signal=KILL skep-profiler
has_restarted() { (($(grep -c Ctrl-C notices) == 2)); }
await 'it comes back after a crash' has_restarted
sleep 6
kill $work
systemctl stop skep-profiler
[[ $(systemctl show --value -p Result skep-profiler) == success ]] || fail 'it did not stop cleanly'
grep -E '[1-9][0-9]* samples? sent, 0 dropped' notices || fail 'its last samples were not sent'
cat notices
echo 'skep-profiler.service: passed'
