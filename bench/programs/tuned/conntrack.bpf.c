// SPDX-License-Identifier: MIT OR GPL-2.0
// A flow table: a stateful firewall that adds an entry at a SYN, and deletes it at a FIN.
#include "../twin.h"

struct tuple {
  u32 src[4], dst[4];
  u16 sport, dport;
  u32 proto;
};
struct connection {
  u64 packets, bytes, seen_ns;
  u32 flags, pad;
};
enum { NEW, KNOWN, CLOSED, STRAY, OTHER, OUTCOMES };

LRU_MAP(connections, struct tuple, struct connection, 16384);
PERCPU_ARRAY_MAP(outcomes, u64, OUTCOMES);

INLINE int count(u32 outcome, int verdict) {
  u64* counter = bpf_map_lookup_elem(&outcomes, &outcome);
  if (counter) ++*counter;
  return verdict;
}

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  if (!FITS(eth, end)) return XDP_DROP;
  u8* at = (u8*)(eth + 1);
  u16 type = eth->type;
  if (type == be16(ETH_VLAN)) {
    struct vlan* vlan = (void*)at;
    if (!FITS(vlan, end)) return XDP_DROP;
    type = vlan->type;
    at += sizeof *vlan;
  }

  struct tuple key = {};
  if (type == be16(ETH_IP4)) {
    struct ip4* ip = (void*)at;
    if (!FITS(ip, end) || (ip->version_ihl & 15) < 5) return XDP_DROP;
    key.src[0] = ip->src;
    key.dst[0] = ip->dst;
    key.proto = ip->proto;
    at += (ip->version_ihl & 15) * 4;
  } else if (type == be16(ETH_IP6)) {
    struct ip6* ip = (void*)at;
    if (!FITS(ip, end)) return XDP_DROP;
    memcpy(key.src, ip->src, sizeof key.src);
    memcpy(key.dst, ip->dst, sizeof key.dst);
    key.proto = ip->next;
    at += sizeof *ip;
  }
  if (key.proto != PROTO_TCP && key.proto != PROTO_UDP) return count(OTHER, XDP_PASS);
  struct udp* ports = (void*)at;
  if (!FITS(ports, end)) return XDP_DROP;
  key.sport = ports->sport;
  key.dport = ports->dport;
  u8 flags = TCP_SYN;
  if (key.proto == PROTO_TCP) {
    struct tcp* tcp = (void*)at;
    if (!FITS(tcp, end)) return XDP_DROP;
    flags = tcp->flags;
  }

  struct connection* known = bpf_map_lookup_elem(&connections, &key);
  if (!known) {
    if (!(flags & TCP_SYN)) return count(STRAY, XDP_DROP);
    struct connection fresh = {1, end - data, bpf_ktime_get_ns(), flags};
    bpf_map_update_elem(&connections, &key, &fresh, BPF_NOEXIST);
    return count(NEW, XDP_PASS);
  }
  if (flags & (TCP_FIN | TCP_RST)) {
    bpf_map_delete_elem(&connections, &key);
    return count(CLOSED, XDP_PASS);
  }
  known->packets++;
  known->bytes += end - data;
  known->flags |= flags;
  return count(KNOWN, XDP_PASS);
}

#ifndef __bpf__
TRAFFIC(bytes) {
  static u8 is_open[4096];
  const u32 number = popular(sizeof is_open);
  struct flow_of_traffic flow = numbered_flow(number);
  if (!is_open[number] && percent(90)) flow.flags = TCP_SYN;
  if (is_open[number] && percent(5)) flow.flags = TCP_FIN | TCP_ACK;
  if (flow.flags != TCP_ACK) is_open[number] = flow.flags == TCP_SYN;
  return put_packet(bytes, flow, flow.flags == TCP_ACK ? payload_bytes() : 0);
}
#endif
