// SPDX-License-Identifier: MIT OR GPL-2.0
// Longest prefixes: drops listed sources, and forwards the rest by 4,000 routes.
#include "../twin.h"

enum { ROUTES = 4000, HOPS = 32 };

struct prefix {
  u32 length, address;
};
struct hop {
  u32 device;
  u8 macs[12];
};

LPM_MAP(banned, struct prefix, u32, 256);
LPM_MAP(routes, struct prefix, u32, 4096);
ARRAY_MAP(hops, struct hop, HOPS);

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  struct ip4* ip = (void*)(eth + 1);
  if (!FITS(ip, end) || eth->type != be16(ETH_IP4) || ip->ttl <= 1) return XDP_PASS;
  struct prefix key = {32, ip->src};
  if (bpf_map_lookup_elem(&banned, &key)) return XDP_DROP;
  key.address = ip->dst;
  u32* number = bpf_map_lookup_elem(&routes, &key);
  struct hop* hop = number ? bpf_map_lookup_elem(&hops, number) : 0;
  if (!hop) return XDP_PASS;
  const u32 check = ip->check + be16(0x100);
  ip->check = check + (check >= 0xffff);
  ip->ttl--;
  memcpy(eth, hop->macs, sizeof hop->macs);
  return bpf_redirect(hop->device, 0);
}

static long add_route(u32 i, void* unused) {
  const u32 kind = scramble(~i) % 8;
  u32 number = i % HOPS;
  struct prefix route = {kind < 5 ? 24 : 9 + 2 * kind - i % 4, be32(scramble(i))};
  struct prefix ban = {18 + i % 7, be32(0x0a000000 | scramble(i) >> 8)};
  struct hop hop = {2 + i % 4, {2, 0, 0, 0, 3, i, 2, 0, 0, 0, 4, i % 4}};
  bpf_map_update_elem(&routes, &route, &number, BPF_ANY);
  bpf_map_update_elem(&hops, &i, &hop, BPF_ANY);
  if (i < 200) bpf_map_update_elem(&banned, &ban, &number, BPF_ANY);
  return 0;
}

XDP(setup) { return bpf_loop(ROUTES, add_route, 0, 0); }

#ifndef __bpf__
TRAFFIC(bytes) {
  struct flow_of_traffic flow = numbered_flow(popular(4096));
  flow.dst = percent(95) ? scramble(popular(ROUTES)) ^ below(256) : below(~0u);
  return put_packet(bytes, flow, payload_bytes());
}
#endif
