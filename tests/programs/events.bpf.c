// Reports each getpgid(4242) in every way that `skep attach` shows.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct event {
  __u32 asked;
  char command[16];
};

// A compiler describes only the types that something global has.
const struct event* described;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} ring SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, sizeof(__u32));
  __uint(value_size, sizeof(__u32));
} perf SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u64);
  __uint(pinning, LIBBPF_PIN_BY_NAME);
} total SEC(".maps");

struct entering {
  __u64 header[2];
  __u64 pid;
};

SEC("tp/syscalls/sys_enter_getpgid") int report(struct entering* call) {
  struct event event = {.asked = call->pid};
  if (event.asked != 4242) return 0;
  bpf_get_current_comm(event.command, sizeof event.command);
  bpf_ringbuf_output(&ring, &event, sizeof event, 0);
  bpf_perf_event_output(call, &perf, BPF_F_CURRENT_CPU, &event, sizeof event);
  bpf_printk("asked about %u", event.asked);
  const __u32 key = 0;
  __u64* count = bpf_map_lookup_elem(&total, &key);
  if (count) ++*count;
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
