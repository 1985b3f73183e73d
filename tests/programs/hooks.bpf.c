// A program for each kind of hook. All count in `hits`, and are loaded one at a time.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

__u64 hits;
__u64 seen;  // What else a program has to tell.

#define COUNTER(name, section, context, result) \
  SEC(section) int name(context* ctx) {         \
    __sync_fetch_and_add(&hits, 1);             \
    return result;                              \
  }

#define MAP(name, kind, value_type) \
  struct {                          \
    __uint(type, kind);             \
    __uint(max_entries, 1);         \
    __type(key, __u32);             \
    __type(value, value_type);      \
  } name SEC(".maps")

MAP(sockets, BPF_MAP_TYPE_SOCKMAP, __u64);
MAP(devices, BPF_MAP_TYPE_DEVMAP, struct bpf_devmap_val);
MAP(cpus, BPF_MAP_TYPE_CPUMAP, struct bpf_cpumap_val);
MAP(numbers, BPF_MAP_TYPE_ARRAY, __u64);

COUNTER(on_xdp, "xdp", struct xdp_md, XDP_PASS)
COUNTER(on_xdp_frags, "xdp.frags", struct xdp_md, XDP_PASS)
COUNTER(on_tc, "tc", struct __sk_buff, -1)
COUNTER(on_tcx_egress, "tcx/egress", struct __sk_buff, -1)
COUNTER(on_netkit, "netkit/primary", struct __sk_buff, 0)
COUNTER(on_netkit_peer, "netkit/peer", struct __sk_buff, 0)
COUNTER(on_netfilter, "netfilter", void, 1)
COUNTER(on_sk_lookup, "sk_lookup", struct bpf_sk_lookup, SK_PASS)
COUNTER(on_flow_dissector, "flow_dissector", struct __sk_buff, BPF_DROP)
COUNTER(on_socket, "socket", struct __sk_buff, 0)
COUNTER(on_reuseport, "sk_reuseport", struct sk_reuseport_md, SK_PASS)
COUNTER(on_migration, "sk_reuseport/migrate", struct sk_reuseport_md, SK_PASS)
COUNTER(on_message, "sk_msg", struct sk_msg_md, SK_PASS)
COUNTER(on_stream_parser, "sk_skb/stream_parser", struct __sk_buff, ctx->len)
COUNTER(on_stream_verdict, "sk_skb/stream_verdict", struct __sk_buff, SK_PASS)
COUNTER(on_verdict, "sk_skb/verdict", struct __sk_buff, SK_PASS)
COUNTER(on_device_entry, "xdp/devmap", struct xdp_md, XDP_DROP)
COUNTER(on_cpu_entry, "xdp/cpumap", struct xdp_md, XDP_DROP)
COUNTER(on_infrared, "lirc_mode2", void, 0)
COUNTER(on_route, "lwt_in", struct __sk_buff, 0)

SEC("sk_skb") int pass_all(struct __sk_buff* ctx) { return SK_PASS; }
SEC("xdp") int to_device(struct xdp_md* ctx) { return bpf_redirect_map(&devices, 0, XDP_PASS); }
SEC("xdp") int to_cpu(struct xdp_md* ctx) { return bpf_redirect_map(&cpus, 0, XDP_PASS); }

COUNTER(on_cgroup, "cgroup_skb/egress", struct __sk_buff, 1)
COUNTER(on_ingress, "cgroup_skb/ingress", struct __sk_buff, 1)
COUNTER(on_skb, "cgroup/skb", struct __sk_buff, 1)
COUNTER(on_sockops, "sockops", struct bpf_sock_ops, 1)
COUNTER(on_lsm_cgroup, "lsm_cgroup/socket_bind", void, 1)

#define IN_CGROUP(hook) COUNTER(on_##hook, "cgroup/" #hook, void, 1)
#define FOR_FAMILIES(call) IN_CGROUP(call##4) IN_CGROUP(call##6) IN_CGROUP(call##_unix)

IN_CGROUP(sock_create)
IN_CGROUP(sock_release)
IN_CGROUP(bind4)
IN_CGROUP(bind6)
IN_CGROUP(post_bind4)
IN_CGROUP(post_bind6)
IN_CGROUP(sysctl)
IN_CGROUP(getsockopt)
IN_CGROUP(setsockopt)
IN_CGROUP(dev)
FOR_FAMILIES(connect)
FOR_FAMILIES(sendmsg)
FOR_FAMILIES(recvmsg)
FOR_FAMILIES(getpeername)
FOR_FAMILIES(getsockname)

COUNTER(on_clock, "perf_event", void, 0)
COUNTER(on_tracepoint, "tp/syscalls/sys_enter_getpgid", void, 0)
COUNTER(on_raw_tracepoint, "raw_tp/sys_enter", void, 0)
COUNTER(on_writable_tracepoint, "raw_tp.w/sys_enter", void, 0)
COUNTER(on_btf_tracepoint, "tp_btf/sys_enter", void, 0)
COUNTER(on_kprobe, "kprobe/__x64_sys_getpgid", void, 0)
COUNTER(on_kretprobe, "kretprobe/__x64_sys_getpgid", void, 0)
COUNTER(on_ksyscall, "ksyscall/getpgid", void, 0)
COUNTER(on_kretsyscall, "kretsyscall/getpgid", void, 0)
COUNTER(on_kprobes, "kprobe.multi/__x64_sys_getpg*", void, 0)
COUNTER(on_kretprobes, "kretprobe.multi/__x64_sys_getpgid", void, 0)
COUNTER(on_kprobe_session, "kprobe.session/__x64_sys_getpgid", void, 0)
COUNTER(on_uprobe, "uprobe/libc.so.6:getpgid", void, 0)
COUNTER(on_uretprobe, "uretprobe/libc.so.6:getpgid", void, 0)
COUNTER(on_uprobes, "uprobe.multi/libc.so.6:getpg*", void, 0)
COUNTER(on_uretprobes, "uretprobe.multi/libc.so.6:getpg*", void, 0)
COUNTER(on_uprobe_session, "uprobe.session/libc.so.6:getpgid", void, 0)
COUNTER(on_fentry, "fentry/__x64_sys_getpgid", void, 0)
COUNTER(on_fexit, "fexit/__x64_sys_getpgid", void, 0)
COUNTER(on_fsession, "fsession/__x64_sys_getpgid", void, 0)
COUNTER(on_fmod_ret, "fmod_ret/security_task_getpgid", void, 0)
COUNTER(on_fentries, "fentry.multi/__x64_sys_getpg*", void, 0)
COUNTER(on_fexits, "fexit.multi/__x64_sys_getpgid", void, 0)
COUNTER(on_fsessions, "fsession.multi/__x64_sys_getpgid", void, 0)
COUNTER(on_lsm, "lsm/task_getpgid", void, 0)

COUNTER(asleep_in_tracepoint, "tp.s/syscalls/sys_enter_getpgid", void, 0)
COUNTER(asleep_in_raw_tracepoint, "raw_tp.s/sys_enter", void, 0)
COUNTER(asleep_in_btf_tracepoint, "tp_btf.s/sys_enter", void, 0)
COUNTER(asleep_in_uprobe, "uprobe.s/libc.so.6:getpgid", void, 0)
COUNTER(asleep_in_uprobes, "uprobe.multi.s/libc.so.6:getpg*", void, 0)
COUNTER(asleep_in_fentry, "fentry.s/__x64_sys_getpgid", void, 0)
COUNTER(asleep_in_fentries, "fentry.multi.s/__x64_sys_getpgid", void, 0)
COUNTER(asleep_in_lsm, "lsm.s/file_open", void, 0)

#define COOKIE_ADDER(name, section)                          \
  SEC(section) int name(void* ctx) {                         \
    __sync_fetch_and_add(&seen, bpf_get_attach_cookie(ctx)); \
    return 0;                                                \
  }

COOKIE_ADDER(cookie_of_kprobe, "ksyscall/getpgid")
COOKIE_ADDER(cookie_of_tracepoint, "tp/syscalls/sys_enter_getpgid")
COOKIE_ADDER(cookie_of_raw_tracepoint, "raw_tp/task_rename")
COOKIE_ADDER(cookie_of_fentry, "fentry/__x64_sys_getpgid")
COOKIE_ADDER(cookie_of_kprobes, "kprobe.multi")
COOKIE_ADDER(cookie_of_uprobes, "uprobe.multi/libc.so.6")
COOKIE_ADDER(cookie_of_fentries, "fentry.multi")

SEC("tp/syscalls/sys_enter_close") int past_the_record(__u64* ctx) { return ctx[11] == 1; }
SEC("raw_tp/sys_enter") int past_the_arguments(__u64* ctx) { return ctx[5] == 1; }

// Each adds its digit, so that `seen` spells their order.
SEC("tc") int first_digit(struct __sk_buff* ctx) { return seen = 10 * seen + 1, -1; }
SEC("tc") int second_digit(struct __sk_buff* ctx) { return seen = 10 * seen + 2, -1; }

__noinline int choose_number(struct xdp_md* ctx) { return ctx->ingress_ifindex != 0; }

SEC("xdp") int extensible_by_another(struct xdp_md* ctx) {
  seen = choose_number(ctx);
  return XDP_PASS;
}

SEC("freplace/choose_number") int replacement(struct xdp_md* ctx) { return 42; }

struct iterated {
  struct {
    void* file;
  }* meta;
  void* element;
  __u32* key;
  __u64* value;
};

#define ITERATOR(name, section)                                      \
  SEC(section) int name(struct iterated* ctx) {                      \
    if (ctx->element != 0) bpf_seq_write(ctx->meta->file, "x\n", 2); \
    return 0;                                                        \
  }

ITERATOR(each_task, "iter/task")
ITERATOR(each_cgroup, "iter/cgroup")

SEC("iter/bpf_map_elem") int each_value(struct iterated* ctx) {
  __u64* value = ctx->value;
  if (value != 0) bpf_seq_write(ctx->meta->file, value, sizeof *value);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
