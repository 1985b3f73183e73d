// SPDX-License-Identifier: MIT OR GPL-2.0
// NAT: gives each inner flow an outer port, and rewrites its packets with tc's helpers.
#include "../twin.h"

struct tuple {
  u32 src, dst;
  u16 sport, dport;
  u32 proto;
};
struct mapping {
  u32 address;
  u16 port, pad;
};

SETTING u32 outer_address = 0x017100cb;
u32 next_port;

HASH_MAP(outward, struct tuple, struct mapping, 8192);
HASH_MAP(inward, struct tuple, struct mapping, 8192);

TC(entry) {
  enum { IP = sizeof(struct eth) };
  struct ip4 ip;
  u16 ports[2];
  if (ctx->protocol != be16(ETH_IP4)) return TC_OK;
  if (bpf_skb_load_bytes(ctx, IP, &ip, sizeof ip) < 0) return TC_SHOT;
  if (ip.proto != PROTO_TCP && ip.proto != PROTO_UDP) return TC_OK;
  const u32 l4 = IP + (ip.version_ihl & 15) * 4;
  if (bpf_skb_load_bytes(ctx, l4, ports, sizeof ports) < 0) return TC_SHOT;

  struct tuple key = {ip.src, ip.dst, ports[0], ports[1], ip.proto};
  struct mapping to;
  struct mapping* known = bpf_map_lookup_elem(&outward, &key);
  if (known) {
    to = *known;
  } else {
    to = (struct mapping){outer_address, be16(1024 + next_port++ % 60000)};
    struct tuple reply = {ip.dst, to.address, ports[1], to.port, ip.proto};
    struct mapping back = {ip.src, ports[0]};
    if (bpf_map_update_elem(&inward, &reply, &back, BPF_NOEXIST) < 0 ||
        bpf_map_update_elem(&outward, &key, &to, BPF_ANY) < 0)
      return TC_SHOT;
  }

  const int is_udp = ip.proto == PROTO_UDP;
  const u32 check = l4 + (is_udp ? 6 : 16), flags = is_udp ? BPF_F_MARK_MANGLED_0 : 0;
  if (bpf_l4_csum_replace(ctx, check, ip.src, to.address, flags | BPF_F_PSEUDO_HDR | 4) < 0 ||
      bpf_l4_csum_replace(ctx, check, ports[0], to.port, flags | 2) < 0 ||
      bpf_l3_csum_replace(ctx, IP + 10, ip.src, to.address, 4) < 0 ||
      bpf_skb_store_bytes(ctx, IP + 12, &to.address, 4, 0) < 0 ||
      bpf_skb_store_bytes(ctx, l4, &to.port, 2, 0) < 0)
    return TC_SHOT;
  return TC_OK;
}

#ifndef __bpf__
TRAFFIC(bytes) { return put_packet(bytes, numbered_flow(popular(4096)), payload_bytes()); }
#endif
