// SPDX-License-Identifier: MIT OR GPL-2.0
// Token buckets: limits the bytes that each source may send, with a lock in each bucket.
#include "../twin.h"

struct bucket {
  struct bpf_spin_lock lock;
  u32 dropped;
  u64 tokens, filled_ns;
};

SETTING u64 bytes_a_second = 20000000;
SETTING u64 burst_bytes = 16000;

HASH_MAP(buckets, u32, struct bucket, 8192);

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  struct ip4* ip = (void*)(eth + 1);
  if (!FITS(ip, end) || eth->type != be16(ETH_IP4)) return XDP_PASS;
  const u64 now_ns = bpf_ktime_get_ns(), length = end - data;
  u32 source = ip->src;
  struct bucket* bucket = bpf_map_lookup_elem(&buckets, &source);
  if (!bucket) {
    struct bucket full = {.tokens = burst_bytes, .filled_ns = now_ns};
    bpf_map_update_elem(&buckets, &source, &full, BPF_NOEXIST);
    return XDP_PASS;
  }

  int verdict = XDP_PASS;
  bpf_spin_lock(&bucket->lock);
  u64 idle_ns = now_ns - bucket->filled_ns;
  if (idle_ns > 1000000000) idle_ns = 1000000000;
  u64 tokens = bucket->tokens + idle_ns * bytes_a_second / 1000000000;
  if (tokens > burst_bytes) tokens = burst_bytes;
  if (tokens >= length) {
    tokens -= length;
  } else {
    bucket->dropped++;
    verdict = XDP_DROP;
  }
  bucket->tokens = tokens;
  bucket->filled_ns = now_ns;
  bpf_spin_unlock(&bucket->lock);
  return verdict;
}

#ifndef __bpf__
TRAFFIC(bytes) { return put_packet(bytes, numbered_flow(popular(4096)), payload_bytes()); }
#endif
