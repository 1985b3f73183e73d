// A filter for filter_host.c. It drops packets that start with a NUL or a "!", and reports them.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "filter.h"

static long (*const report)(const void* bytes, __u32 length) = (void*)HELPER_REPORT;

__u64 dropped;

SEC("datagram") int filter(const struct datagram* packet) {
  if (packet->payload[0] != 0 && packet->payload[0] != '!') return PASS;
  ++dropped;
  report(packet->payload, packet->length);
  return DROP;
}
