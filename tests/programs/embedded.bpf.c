// Programs for a host with helpers and a program type of its own.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

static long (*const host_fill)(void* bytes, __u64 size) = (void*)1000;

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} jumps SEC(".maps");

const volatile __u32 verdict = 1;
__u64 sent;

SEC("plugin/fill") int fill(__u64* words) {
  __u64 own = 0;
  host_fill(&own, words[0]);
  words[1] = own;
  return 7;
}

SEC("xdp") int cpu(struct xdp_md* ctx) { return (int)bpf_get_smp_processor_id(); }

SEC("xdp") int jump(struct xdp_md* ctx) {
  bpf_tail_call(ctx, &jumps, 0);
  return 9;
}

SEC("xdp") int reckless(struct xdp_md* ctx) { return ((__u8*)(long)ctx->data)[99]; }

SEC("socket") int count(struct __sk_buff* skb) {
  const __u32 key = 1;
  __u64* value = bpf_map_lookup_elem(&counts, &key);
  if (value) __sync_fetch_and_add(value, 1);
  __u64* record = bpf_ringbuf_reserve(&ring, sizeof *record, 0);
  if (!record) return 0;
  *record = __sync_fetch_and_add(&sent, 1);
  bpf_ringbuf_submit(record, 0);
  return (int)verdict;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
