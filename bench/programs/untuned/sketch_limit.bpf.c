// SPDX-License-Identifier: MIT OR GPL-2.0
// A rate limiter with no state for a flow: count-min sketches estimate the packet rate of a socket,
// a host and a network, and the first that is over its limit is thinned out at random.
#include "../twin.h"

enum { LEVELS = 3, ROWS = 2, COLUMNS = 1024, WINDOW_BITS = 23 };
#define SECOND_NS 1000000000ull

struct cell {
  u64 updated_ns;
  u32 rate, pad;  // Packets a second, as a moving average.
};
struct sketch {
  struct cell cells[ROWS][COLUMNS];
};
struct source {
  u64 network, host;
  u16 sport, dport;
};

SETTING u32 limits[LEVELS] = {20000, 40000, 80000};
SETTING u64 seed = 0x243f6a8885a308d3;

ARRAY_MAP(sketches, struct sketch, LEVELS);
PERCPU_ARRAY_MAP(drops, u64, LEVELS);

INLINE u64 stir(u64 hash, u64 word) {
  word ^= word >> 23;
  word *= 0x2127599bf4325c37ull;
  return (hash ^ word ^ word >> 47) * 0x880355f21e6d1965ull;
}

INLINE u32 observe(struct cell* cell, u64 now_ns) {
  const u64 gap_ns = now_ns - cell->updated_ns;
  if ((long)gap_ns <= 0) return cell->rate;
  u64 rate = SECOND_NS / gap_ns;
  if (gap_ns < 1 << WINDOW_BITS)
    rate = (rate * gap_ns + cell->rate * ((1 << WINDOW_BITS) - gap_ns)) >> WINDOW_BITS;
  cell->updated_ns = now_ns;
  return cell->rate = rate;
}

SUBPROGRAM u32 estimate(u32 level, const struct source* source, u64 now_ns) {
  struct sketch* sketch = bpf_map_lookup_elem(&sketches, &level);
  if (!sketch) return 0;
  u64 hash = stir(stir(seed, source->network), source->host);
  hash = stir(hash, (u32)source->sport << 16 | source->dport);
  u32 least = ~0u;
  for (int row = 0; row < ROWS; row++) {
    const u32 rate = observe(&sketch->cells[row][hash >> (48 - 16 * row) & (COLUMNS - 1)], now_ns);
    if (rate < least) least = rate;
  }
  return least;
}

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  if (!FITS(eth, end)) return XDP_DROP;
  struct source source;
  struct udp* udp;
  if (eth->type == be16(ETH_IP4)) {
    struct ip4* ip = (void*)(eth + 1);
    if (!FITS(ip, end)) return XDP_DROP;
    if (ip->proto != PROTO_UDP) return XDP_PASS;
    source.network = ip->src & be32(0xffffff00);
    source.host = ip->src;
    udp = (void*)((u8*)ip + (ip->version_ihl & 15) * 4);
  } else if (eth->type == be16(ETH_IP6)) {
    struct ip6* ip = (void*)(eth + 1);
    if (!FITS(ip, end)) return XDP_DROP;
    if (ip->next != PROTO_UDP) return XDP_PASS;
    source.network = (u64)ip->src[1] << 32 | ip->src[0];
    source.host = (u64)ip->src[3] << 32 | ip->src[2];
    udp = (void*)(ip + 1);
  } else {
    return XDP_PASS;
  }
  if (!FITS(udp, end)) return XDP_DROP;
  source.sport = udp->sport;
  source.dport = udp->dport;

  const u64 now_ns = bpf_ktime_get_ns();
  for (u32 level = 0; level < LEVELS; level++) {
    if (level == 1) source.sport = 0;
    if (level == 2) source.host = 0;
    const u32 rate = estimate(level, &source, now_ns), limit = limits[level];
    if (rate <= limit) continue;
    if (bpf_get_prandom_u32() < ((u64)limit << 32) / rate) return XDP_PASS;
    u32 key = level;
    u64* dropped = bpf_map_lookup_elem(&drops, &key);
    if (dropped) ++*dropped;
    return XDP_DROP;
  }
  return XDP_PASS;
}

#ifndef __bpf__
// Ordinary clients, among floods from one socket, from one host and from one network.
TRAFFIC(bytes) {
  const u32 kind = below(10);
  struct flow_of_traffic flow = numbered_flow(kind < 3 ? 100000 + kind : below(20000));
  if (kind < 3) flow.is_ip6 = flow.has_vlan = 0;
  if (kind == 1 || kind == 2) flow.sport = 1024 + below(60000);
  if (kind == 2) flow.src ^= below(256);
  if (kind < 9) flow.proto = PROTO_UDP;
  return put_packet(bytes, flow, kind < 3 ? 32 : payload_bytes());
}
#endif
