// TCP congestion control with a fixed threshold. Its struct is unlike the kernel's on purpose.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

__u64 hits;

SEC("struct_ops") void start(void* ctx) { __sync_fetch_and_add(&hits, 1); }
SEC("struct_ops") __u32 threshold(void* ctx) { return 10; }
SEC("struct_ops") __u32 undo(void* ctx) { return 10; }
SEC("struct_ops") void avoid(void* ctx) {}

struct tcp_congestion_ops {
  char name[32];
  int not_in_linux;
  void *init, *ssthresh, *undo_cwnd, *cong_avoid;
};

SEC(".struct_ops")
struct tcp_congestion_ops steady = {"skep_steady", 0, start, threshold, undo, avoid};

SEC("?.struct_ops") struct tcp_congestion_ops unfinished = {"skep_unfinished", .init = start};

char LICENSE[] SEC("license") = "Dual MIT/GPL";
