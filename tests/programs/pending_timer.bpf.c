// Starts a timer that is due only in an hour.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct alarm {
  struct bpf_timer timer;
};

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct alarm);
} alarms SEC(".maps");

static int ring(void* map, __u32* key, struct alarm* alarm) { return 0; }

SEC("xdp") int start(struct xdp_md* ctx) {
  const __u32 key = 0;
  struct alarm* alarm = bpf_map_lookup_elem(&alarms, &key);
  if (!alarm) return 1;
  bpf_timer_init(&alarm->timer, &alarms, 0);
  bpf_timer_set_callback(&alarm->timer, ring);
  return (int)bpf_timer_start(&alarm->timer, 3600ULL * 1000 * 1000 * 1000, 0);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
