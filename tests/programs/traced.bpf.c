// A program with functions to trace, and a tail call in one of them.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

int entry(struct __sk_buff* skb);

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __uint(key_size, sizeof(__u32));
  __array(values, int(struct __sk_buff*));
} jumps SEC(".maps") = {.values = {entry}};

__u64 runs;

static __noinline int hop(struct __sk_buff* skb) {
  bpf_tail_call(skb, &jumps, 0);
  return (int)skb->mark;
}

SEC("tc") int entry(struct __sk_buff* skb) {
  __sync_fetch_and_add(&runs, 1);
  return hop(skb) + 1;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
