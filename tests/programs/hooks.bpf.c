// A program for each kind of hook. All count in `hits`, and are loaded one at a time.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

__u64 hits;

#define COUNTER(name, section, context, result) \
  SEC(section) int name(context* unused) {      \
    __sync_fetch_and_add(&hits, 1);             \
    return result;                              \
  }

COUNTER(on_xdp, "xdp", struct xdp_md, XDP_PASS)
COUNTER(on_tc, "tc", struct __sk_buff, 0)
COUNTER(on_socket, "socket", struct __sk_buff, 0)
COUNTER(on_cgroup, "cgroup_skb/egress", struct __sk_buff, 1)
COUNTER(on_clock, "perf_event", void, 0)
COUNTER(on_tracepoint, "tp/syscalls/sys_enter_getpgid", void, 0)
COUNTER(on_raw_tracepoint, "raw_tp/sys_enter", void, 0)
COUNTER(on_btf_tracepoint, "tp_btf/sys_enter", void, 0)
COUNTER(on_kprobe, "kprobe/__x64_sys_getpgid", void, 0)
COUNTER(on_kretprobe, "kretprobe/__x64_sys_getpgid", void, 0)
COUNTER(on_ksyscall, "ksyscall/getpgid", void, 0)
COUNTER(on_uprobe, "uprobe/libc.so.6:getpgid", void, 0)
COUNTER(on_uretprobe, "uretprobe/libc.so.6:getpgid", void, 0)
COUNTER(on_fentry, "fentry/__x64_sys_getpgid", void, 0)
COUNTER(on_fexit, "fexit/__x64_sys_getpgid", void, 0)

char LICENSE[] SEC("license") = "Dual MIT/GPL";
