// SPDX-License-Identifier: MIT OR GPL-2.0
// A flow table: meters both directions of each conversation, as an IPFIX probe does, and exports
// the record when the conversation ends or has grown long.
#include "../twin.h"

enum { HOP_BY_HOP = 0, ROUTING = 43, DESTINATION = 60, PROTO_ICMP6 = 58 };
enum { ENDED = 1, GREW_LONG };

struct endpoint {
  u32 address[4];  // IPv4 is mapped into IPv6.
  u16 port;
} __attribute__((packed));
struct conversation {
  struct endpoint low, high;
  u16 vlan;
  u8 proto, pad;
} __attribute__((aligned(4)));
struct direction {
  u64 bytes;
  u32 packets;
  u16 longest;
  u8 flags, least_ttl;
};
struct metrics {
  u64 first_ns, last_ns;
  struct direction ways[2];
  u8 macs[12], dscp, pad[3];
};
struct record {
  struct conversation id;
  struct metrics metrics;
  u32 reason, device;
};
struct parsed {
  struct endpoint from, to;
  u16 vlan;
  u8 proto, ttl, dscp, flags;
};

SETTING u32 sampling = 1;
SETTING u32 most_packets = 512;
u64 overflows;

PERCPU_HASH_MAP(conversations, struct conversation, struct metrics, 8192);
RING(records);

INLINE int parse_transport(u8* at, u8* end, struct parsed* packet) {
  if (packet->proto == PROTO_TCP) {
    struct tcp* tcp = (void*)at;
    if (!FITS(tcp, end)) return -1;
    packet->from.port = be16(tcp->sport);
    packet->to.port = be16(tcp->dport);
    packet->flags = tcp->flags;
  } else if (packet->proto == PROTO_UDP) {
    struct udp* udp = (void*)at;
    if (!FITS(udp, end)) return -1;
    packet->from.port = be16(udp->sport);
    packet->to.port = be16(udp->dport);
  } else if (packet->proto == PROTO_ICMP || packet->proto == PROTO_ICMP6) {
    if (at + 2 > end) return -1;
    packet->to.port = at[0] << 8 | at[1];
  }
  return 0;
}

INLINE int parse(u8* data, u8* end, struct parsed* packet) {
  struct eth* eth = (void*)data;
  if (!FITS(eth, end)) return -1;
  u8* at = (u8*)(eth + 1);
  u16 type = eth->type;
  for (int depth = 0; depth < 2 && (type == be16(ETH_VLAN) || type == be16(ETH_QINQ)); depth++) {
    struct vlan* vlan = (void*)at;
    if (!FITS(vlan, end)) return -1;
    packet->vlan = be16(vlan->tag) & 0xfff;
    type = vlan->type;
    at += sizeof *vlan;
  }
  if (type == be16(ETH_IP4)) {
    struct ip4* ip = (void*)at;
    if (!FITS(ip, end)) return -1;
    packet->from.address[2] = packet->to.address[2] = be32(0xffff);
    packet->from.address[3] = ip->src;
    packet->to.address[3] = ip->dst;
    packet->proto = ip->proto;
    packet->ttl = ip->ttl;
    packet->dscp = ip->tos >> 2;
    if (ip->fragment & be16(0x1fff)) return 0;
    return parse_transport(at + (ip->version_ihl & 15) * 4, end, packet);
  }
  struct ip6* ip = (void*)at;
  if (type != be16(ETH_IP6) || !FITS(ip, end)) return -1;
  memcpy(&packet->from, ip->src, sizeof ip->src);
  memcpy(&packet->to, ip->dst, sizeof ip->dst);
  packet->ttl = ip->hops;
  packet->dscp = be32(ip->flow) >> 22 & 63;
  u8 next = ip->next;
  at += sizeof *ip;
  for (int i = 0; i < 4 && (next == HOP_BY_HOP || next == ROUTING || next == DESTINATION); i++) {
    if (at + 2 > end) return -1;
    next = at[0];
    at += (at[1] + 1) * 8;
  }
  packet->proto = next;
  return parse_transport(at, end, packet);
}

INLINE int is_above(const struct endpoint* a, const struct endpoint* b) {
  for (int i = 0; i < 4; i++) {
    if (a->address[i] != b->address[i]) return a->address[i] > b->address[i];
  }
  return a->port > b->port;
}

INLINE void account(struct direction* way, const struct parsed* packet, u32 length) {
  if (way->packets++ == 0 || packet->ttl < way->least_ttl) way->least_ttl = packet->ttl;
  if (length > way->longest) way->longest = length;
  way->bytes += length;
  way->flags |= packet->flags;
}

TC(entry) {
  if (sampling > 1 && bpf_get_prandom_u32() % sampling != 0) return TC_OK;
  PACKET(data, end);
  struct parsed packet = {};
  if (parse(data, end, &packet) < 0) return TC_OK;
  const int is_reversed = is_above(&packet.from, &packet.to);
  struct conversation id = {.vlan = packet.vlan, .proto = packet.proto};
  id.low = is_reversed ? packet.to : packet.from;
  id.high = is_reversed ? packet.from : packet.to;
  const u64 now_ns = bpf_ktime_get_ns();

  struct metrics* metrics = bpf_map_lookup_elem(&conversations, &id);
  if (!metrics) {
    struct metrics first = {.first_ns = now_ns, .last_ns = now_ns, .dscp = packet.dscp};
    memcpy(first.macs, data, sizeof first.macs);
    if (is_reversed) {
      account(&first.ways[1], &packet, ctx->len);
    } else {
      account(&first.ways[0], &packet, ctx->len);
    }
    if (bpf_map_update_elem(&conversations, &id, &first, BPF_NOEXIST) < 0)
      __sync_fetch_and_add(&overflows, 1);
    return TC_OK;
  }
  struct direction* way = is_reversed ? &metrics->ways[1] : &metrics->ways[0];
  account(way, &packet, ctx->len);
  metrics->last_ns = now_ns;
  metrics->dscp = packet.dscp;

  const int has_ended =
      (packet.flags & TCP_RST) || (metrics->ways[0].flags & metrics->ways[1].flags & TCP_FIN);
  if (!has_ended && way->packets < most_packets) return TC_OK;
  struct record* record = bpf_ringbuf_reserve(&records, sizeof *record, 0);
  if (!record) return TC_OK;
  record->id = id;
  record->metrics = *metrics;
  record->reason = has_ended ? ENDED : GREW_LONG;
  record->device = ctx->ifindex;
  bpf_ringbuf_submit(record, 0);
  bpf_map_delete_elem(&conversations, &id);
  return TC_OK;
}

#ifndef __bpf__
TRAFFIC(bytes) {
  struct flow_of_traffic flow = numbered_flow(popular(4096));
  if (percent(45)) flow = answer_to(flow);
  const u32 kind = below(100);
  flow.flags |= kind < 4 ? TCP_FIN : kind < 5 ? TCP_RST : kind < 35 ? TCP_PSH : 0;
  return put_packet(bytes, flow, kind < 5 ? 0 : payload_bytes());
}
#endif
