// SPDX-License-Identifier: MIT OR GPL-2.0
// Parts from which a twin's make_input() builds its traffic. All of it is seeded.
#pragma once

#include <stdlib.h>

// Writes the next input, of at most TWIN_LONGEST_INPUT bytes, over zeroes, and returns its length.
#define TRAFFIC(bytes) EXPORT u32 make_input(u8* bytes)

static inline u32 below(u32 limit) {
  static u32 count;
  return scramble(++count) % limit;
}
static inline int percent(u32 share) { return below(100) < share; }

// Below `limit`, with each doubling as likely as the last: close to Zipf's law.
static inline u32 popular(u32 limit) {
  const u32 low = 1 << below(32 - __builtin_clz(limit - 1));
  return (low - 1 + below(low)) % limit;
}

// Small, middling and full packets, as 7 to 4 to 1.
static inline u32 payload_bytes(void) {
  const u32 kind = below(12);
  return kind < 7 ? below(24) : kind < 11 ? 400 + below(200) : 1400;
}

struct flow_of_traffic {
  u8 is_ip6, has_vlan, proto, flags;
  u32 src, dst;  // An IPv6 address is 2001:db8::/96 and then this.
  u16 sport, dport;
};

// Mostly TCP over IPv4, from a client of 10.0.0.0/8 to one of 16 servers.
static inline struct flow_of_traffic numbered_flow(u32 number) {
  static const u16 kPorts[] = {443, 443, 443, 443, 80, 80, 53, 8080};
  const u32 a = scramble(number + 1), b = scramble(a);
  return (struct flow_of_traffic){
      a % 10 == 0,      a / 10 % 10 == 0,    a / 100 % 5 == 0 ? PROTO_UDP : PROTO_TCP,
      TCP_ACK,          0x0a000000 | b >> 8, 0xc0000200 | b % 16,
      1024 + a % 60000, kPorts[b / 16 % 8]};
}

static inline struct flow_of_traffic answer_to(struct flow_of_traffic flow) {
  return (struct flow_of_traffic){flow.is_ip6, flow.has_vlan, flow.proto, flow.flags,
                                  flow.dst,    flow.src,      flow.dport, flow.sport};
}

// Writes the headers before `payload` bytes, and returns where those start.
static inline u8* put_headers(u8* at, struct flow_of_traffic flow, u32 payload) {
  const u32 l4_bytes = flow.proto == PROTO_TCP ? sizeof(struct tcp) : sizeof(struct udp);
  struct eth* eth = (void*)at;
  *eth = (struct eth){{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 1, flow.src}};
  u16* type = &eth->type;
  at += sizeof *eth;
  if (flow.has_vlan) {
    struct vlan* vlan = (void*)at;
    *type = be16(ETH_VLAN);
    vlan->tag = be16(1 + flow.src % 100);
    type = &vlan->type;
    at += sizeof *vlan;
  }
  *type = be16(flow.is_ip6 ? ETH_IP6 : ETH_IP4);
  if (flow.is_ip6) {
    const u32 net = be32(0x20010db8);
    *(struct ip6*)at = (struct ip6){be32(6 << 28),
                                    be16(l4_bytes + payload),
                                    flow.proto,
                                    64,
                                    {net, 0, 0, be32(flow.src)},
                                    {net, 0, 0, be32(flow.dst)}};
    at += sizeof(struct ip6);
  } else {
    struct ip4* ip = (void*)at;
    *ip = (struct ip4){0x45,
                       0,
                       be16(sizeof *ip + l4_bytes + payload),
                       below(65536),
                       be16(0x4000),
                       64,
                       flow.proto,
                       0,
                       be32(flow.src),
                       be32(flow.dst)};
    ip->check = ~bpf_csum_diff(0, 0, ip, sizeof *ip, 0);
    at += sizeof *ip;
  }
  if (flow.proto == PROTO_TCP) {
    *(struct tcp*)at =
        (struct tcp){be16(flow.sport), be16(flow.dport), below(~0u),  below(~0u),
                     5 << 4,           flow.flags,       be16(64240), 1 + below(65534)};
  } else {
    *(struct udp*)at = (struct udp){be16(flow.sport), be16(flow.dport), be16(l4_bytes + payload),
                                    1 + below(65534)};
  }
  return at + l4_bytes;
}

// Returns the packet's length.
static inline u32 put_packet(u8* bytes, struct flow_of_traffic flow, u32 payload) {
  u8* at = put_headers(bytes, flow, payload);
  for (u32 i = 0; i < payload; i++) *at++ = below(256);
  return at - bytes;
}
