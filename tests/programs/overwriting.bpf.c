// Numbers each call of getpgid, in a ring buffer that keeps only the newest records.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
  __uint(map_flags, 1 << 19);  // BPF_F_RB_OVERWRITE
} ring SEC(".maps");

__u64 calls;

SEC("tp/syscalls/sys_enter_getpgid") int number_call(void* ctx) {
  ++calls;
  bpf_ringbuf_output(&ring, &calls, sizeof calls, 0);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
