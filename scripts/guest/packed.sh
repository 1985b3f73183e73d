#!/usr/bin/env bash
# shellcheck disable=SC2154  # in-guest sets the variables
# For in-guest: a guest that runs from its initramfs, since it has no 9p or cannot run this
# machine's programs. Its output, its status and the files that it wrote leave by virtio ports.

ports=(out err status written)

# The libraries that a program needs, one path a line, as they are called in the guest.
libraries_of() {
  if [[ $arch == amd64 ]]; then
    { ldd "$1" 2>/dev/null || true; } | sed -En 's/^.*\s(\/\S+) \(0x.*/\1/p'
    return
  fi
  local name found
  for name in $(readelf -d "$1" 2>/dev/null | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
    [[ ! -e $job/initrd/lib/$name ]] || continue
    found=$(find "$sysroot"/{,usr/}lib/aarch64-linux-gnu -maxdepth 1 -name "$name" -print -quit)
    [[ $found ]] || die "$1 needs $name, which is not in $sysroot; run scripts/test-arm64"
    cp -L "$found" "$job/initrd/lib/$name"
    libraries_of "$found"
  done
}

pack() {
  local path library libraries
  path=$(realpath -s "$1")
  case $path/ in /proc/* | /sys/* | /dev/*) return ;; esac
  mkdir -p "$job/initrd${path%/*}"
  cp -rLT "$path" "$job/initrd$path"
  [[ -f $path && -x $path && ! $root ]] || return 0
  libraries=$(libraries_of "$path")
  for library in $libraries; do install -D "$library" "$job/initrd$library"; done
}

# Arguments: the command.
write_init() {
  cat <<'END'
#!/busybox sh
/busybox mkdir -p /proc /sys /dev /run /tmp /applets
/busybox mount -t proc proc /proc
/busybox --install -s /applets
export PATH=/applets
mount -t sysfs sysfs /sys; mount -t devtmpfs devtmpfs /dev; mount -t bpf bpf /sys/fs/bpf
mount -t cgroup2 cgroup2 /sys/fs/cgroup; mount -t tracefs tracefs /sys/kernel/tracing
echo /applets/modprobe >/proc/sys/kernel/modprobe
modprobe -a virtio_pci virtio_console 2>/dev/null # they may be built in
[ ! -f /config ] || { mkdir -p /boot; mv /config "/boot/config-$(uname -r)"; }
ip link set lo up
port() { # Their names arrive a moment after the driver starts.
  until found=$(grep -lx "$1" /sys/class/virtio-ports/*/name 2>/dev/null); do sleep 0.1; done
  found=${found%/name}
  echo "/dev/${found##*/}"
}
END
  [[ ! $root ]] || cat <<'END'
modprobe -a 9pnet_virtio 9p 2>/dev/null
mkdir -p /shared /usr /etc
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose root /shared
for folder in usr lib etc; do mount --bind /shared/$folder /$folder; done
END
  local name
  for name in $(compgen -e); do
    [[ $name == PATH ]] || echo "export $name=$(quote "${!name}")"
  done
  echo "cd $(quote "$PWD") && set -- $(quote "$@")"
  echo "search=$(quote "$PATH")"
  cat <<'END'
find . -type f -exec touch -t 200001010000 {} + && touch -t 200001020000 /run/start
mkfifo /run/out /run/err
cat /run/out >"$(port out)" & out=$!
cat /run/err >"$(port err)" & err=$!
(PATH=$search:$PATH; exec "$@") </dev/null >/run/out 2>/run/err
status=$?
for p in /proc/[0-9]*; do # what the command left running would hold the pipes open
  case ${p#/proc/} in 1 | "$out" | "$err") ;; *) [ -e "$p/exe" ] && kill -9 "${p#/proc/}" ;; esac
done
wait $out $err
find . -type f -newer /run/start >/run/written
[ ! -s /run/written ] || cpio -o -H newc </run/written >"$(port written)"
echo $status >"$(port status)"
poweroff -f
END
}

# For a shell that has only single quotes.
quote() {
  local word
  for word in "$@"; do printf "'%s' " "${word//\'/\'\\\'\'}"; done
}

# Fill $job/initrd, and set $devices. Arguments: the command.
prepare() {
  [[ $PWD != / ]] || die 'what is written in the working directory is kept, so it cannot be /'
  local busybox word port
  busybox=$(command -v busybox)
  if [[ $arch != amd64 ]]; then
    fill_once "$cache/busybox-$arch" fetch_busybox
    busybox=$cache/busybox-$arch/busybox
  fi
  cp -r "$kernel/lib" "$busybox" "$job/initrd"
  [[ ! -f $kernel/config ]] || cp "$kernel/config" "$job/initrd"
  mkdir -p "$job/initrd$PWD"
  for word in "${extras[@]}"; do pack "$word"; done
  for word in "$@" "${@#*=}"; do [[ ! -f $word ]] || pack "$word"; done
  if [[ $arch == amd64 && $1 != */* ]] && word=$(type -P "$1"); then pack "$word"; fi
  write_init "$@" >"$job/initrd/init"
  devices=(-device virtio-serial-pci)
  [[ ! $root ]] ||
    devices+=(-virtfs "local,security_model=none,mount_tag=root,path=${root//,/,,},readonly=on")
  for port in "${ports[@]}"; do
    devices+=(-chardev "file,id=$port,path=$job/$port" -device "virtserialport,chardev=$port,name=$port")
  done
}

finish() { [[ ! -s $job/written ]] || cpio --quiet -idu --no-preserve-owner --no-absolute-filenames <"$job/written"; }
