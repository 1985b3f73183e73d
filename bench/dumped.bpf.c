// The map that dump.cpp reads.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 500000);
  __type(key, __u32);
  __type(value, __u64);
} counts SEC(".maps");
