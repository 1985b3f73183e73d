// Maps and globals for the library to share, map, batch and wait on.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 30000);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 4);
  __uint(map_flags, BPF_F_MMAPABLE);
  __type(key, __u32);
  __type(value, __u64);
  __uint(pinning, LIBBPF_PIN_BY_NAME);
} cells SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} samples SEC(".maps");

const volatile __u64 step = 1;
__u64 total;

SEC("xdp") int count(struct xdp_md* ctx) {
  const __u32 key = 1;
  __u64* value = bpf_map_lookup_elem(&counts, &key);
  if (value) *value += step;
  value = bpf_map_lookup_elem(&cells, &key);
  if (value) *value += step;
  __u64 now = total += step;
  bpf_ringbuf_output(&ring, &now, sizeof now, 0);
  bpf_perf_event_output(ctx, &samples, BPF_F_CURRENT_CPU, &now, sizeof now);
  return XDP_PASS;
}

SEC("xdp") int reckless(struct xdp_md* ctx) { return ((__u8*)(long)ctx->data)[99]; }

SEC("iter/task") int dots(struct seq_file*** ctx) {
  bpf_seq_write(**ctx, ".", 1);
  return 0;
}

SEC("fentry") int watch(void* ctx) {
  total += 100;
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
