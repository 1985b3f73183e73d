// SPDX-License-Identifier: MIT OR GPL-2.0
// Cookies and hashes: answers a SYN with a SipHash cookie, and checks the cookie in an ACK.
#include "../twin.h"

SETTING u64 secret[2] = {0x0706050403020100, 0x0f0e0d0c0b0a0908};
u32 epoch = 7;

INLINE u64 rol64(u64 x, int n) { return x << n | x >> (64 - n); }

INLINE void sip_round(u64* v) {
  v[0] += v[1], v[2] += v[3];
  v[1] = rol64(v[1], 13) ^ v[0], v[3] = rol64(v[3], 16) ^ v[2];
  v[0] = rol64(v[0], 32);
  v[2] += v[1], v[0] += v[3];
  v[1] = rol64(v[1], 17) ^ v[2], v[3] = rol64(v[3], 21) ^ v[0];
  v[2] = rol64(v[2], 32);
}

INLINE void absorb(u64* v, u64 word) {
  v[3] ^= word;
  sip_round(v), sip_round(v);
  v[0] ^= word;
}

INLINE u32 make_cookie(u32 src, u32 dst, u16 sport, u16 dport) {
  u64 v[4] = {secret[0] ^ 0x736f6d6570736575, secret[1] ^ 0x646f72616e646f6d,
              secret[0] ^ 0x6c7967656e657261, secret[1] ^ 0x7465646279746573};
  absorb(v, (u64)dst << 32 | src);
  absorb(v, (u64)epoch << 32 | (u32)dport << 16 | sport);
  absorb(v, 16ull << 56);
  v[2] ^= 0xff;
  sip_round(v), sip_round(v), sip_round(v), sip_round(v);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

#define SWAP(a, b)        \
  do {                    \
    __auto_type was_ = a; \
    a = b, b = was_;      \
  } while (0)

XDP(entry) {
  PACKET(data, end);
  struct ip4* ip = plain_ip4(data, end, PROTO_TCP);
  if (!ip) return XDP_PASS;
  struct tcp* tcp = (void*)(ip + 1);
  if (!FITS(tcp, end)) return XDP_DROP;
  if (tcp->flags != TCP_SYN && tcp->flags != TCP_ACK) return XDP_PASS;
  const u32 cookie = make_cookie(ip->src, ip->dst, tcp->sport, tcp->dport);
  if (tcp->flags == TCP_ACK) return be32(tcp->ack) - 1 == cookie ? XDP_PASS : XDP_DROP;

  struct eth* eth = (void*)data;
  u8 address[6];
  memcpy(address, eth->dst, 6);
  memcpy(eth->dst, eth->src, 6);
  memcpy(eth->src, address, 6);
  SWAP(ip->src, ip->dst);
  SWAP(tcp->sport, tcp->dport);
  ip->length = be16(sizeof *ip + sizeof *tcp);
  ip->ttl = 64;
  ip->check = 0;
  ip->check = ~fold_sum(bpf_csum_diff(0, 0, (u32*)ip, sizeof *ip, 0));
  tcp->ack = be32(be32(tcp->seq) + 1);
  tcp->seq = be32(cookie);
  tcp->offset = 5 << 4;
  tcp->flags = TCP_SYN | TCP_ACK;
  tcp->check = 0;
  const u64 pseudo = (u64)ip->src + ip->dst + be16(PROTO_TCP + sizeof *tcp);
  tcp->check = ~fold_sum(pseudo + bpf_csum_diff(0, 0, (u32*)tcp, sizeof *tcp, 0));
  return bpf_xdp_adjust_tail(ctx, (u8*)(tcp + 1) - end) == 0 ? XDP_TX : XDP_DROP;
}

#ifndef __bpf__
TRAFFIC(bytes) {
  struct flow_of_traffic flow = numbered_flow(below(1 << 20));
  const u32 kind = below(10);
  flow.flags = kind < 6 ? TCP_SYN : kind < 8 ? TCP_ACK : TCP_ACK | TCP_PSH;
  const u32 length = put_packet(bytes, flow, kind < 6 ? 20 : kind < 8 ? 0 : payload_bytes());
  struct ip4* ip = plain_ip4(bytes, bytes + length, PROTO_TCP);
  if (ip && percent(75)) {
    struct tcp* tcp = (void*)(ip + 1);
    tcp->ack = be32(make_cookie(ip->src, ip->dst, tcp->sport, tcp->dport) + 1);
  }
  return length;
}
#endif
