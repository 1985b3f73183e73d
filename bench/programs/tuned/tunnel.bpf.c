// SPDX-License-Identifier: MIT OR GPL-2.0
// Encapsulation: hashes a flow to one of a service's servers, and wraps it in IP-in-IP.
#include "../twin.h"

enum { SERVICES = 64, RING_SIZE = 509, SERVERS = 64, PROTO_IPIP = 4 };

struct service {
  u32 address;
  u16 port, proto;
};
struct server {
  u32 address;
  u8 mac[6];
};
struct traffic {
  u64 packets, bytes;
};

HASH_MAP(services, struct service, u32, SERVICES);
ARRAY_MAP(rings, u32, SERVICES* RING_SIZE);
ARRAY_MAP(servers, struct server, SERVERS);
PERCPU_ARRAY_MAP(by_service, struct traffic, SERVICES);
PERCPU_ARRAY_MAP(by_server, struct traffic, SERVERS);

INLINE void account(struct traffic* traffic, u32 bytes) {
  if (!traffic) return;
  traffic->packets++;
  traffic->bytes += bytes;
}

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  struct ip4* ip = (void*)(eth + 1);
  struct udp* ports = (void*)(ip + 1);
  if (!FITS(ports, end) || eth->type != be16(ETH_IP4)) return XDP_PASS;
  if (ip->version_ihl != 0x45 || (ip->fragment & be16(0x3fff))) return XDP_DROP;
  struct service service = {ip->dst, ports->dport, ip->proto};
  u32* number = bpf_map_lookup_elem(&services, &service);
  if (!number) return XDP_PASS;

  const u32 hash = scramble(ip->src ^ scramble((u32)ports->sport << 16 | ports->dport));
  const u16 length = be16(ip->length);
  u32 place = *number * RING_SIZE + hash % RING_SIZE;
  u32* chosen = bpf_map_lookup_elem(&rings, &place);
  if (!chosen) return XDP_DROP;
  struct server* server = bpf_map_lookup_elem(&servers, chosen);
  if (!server) return XDP_DROP;
  account(bpf_map_lookup_elem(&by_service, number), length);
  account(bpf_map_lookup_elem(&by_server, chosen), length);

  if (bpf_xdp_adjust_head(ctx, -(int)sizeof *ip) != 0) return XDP_DROP;
  u8 *front = (u8*)(long)ctx->data, *new_end = (u8*)(long)ctx->data_end;
  eth = (void*)front;
  struct ip4* outer = (void*)(eth + 1);
  struct eth* old = (void*)(front + sizeof *ip);
  ip = outer + 1;
  if (!FITS(ip, new_end)) return XDP_DROP;
  memcpy(eth->src, old->dst, 6);
  memcpy(eth->dst, server->mac, 6);
  eth->type = be16(ETH_IP4);
  *outer = (struct ip4){0x45,
                        ip->tos,
                        be16(length + sizeof *ip),
                        0,
                        0,
                        64,
                        PROTO_IPIP,
                        0,
                        be32(0xac100000 | hash >> 16),
                        server->address};
  u32 sum = 0;
  for (u32 i = 0; i < sizeof *outer / 2; i++) sum += ((u16*)outer)[i];
  outer->check = ~fold_sum(sum);
  return XDP_TX;
}

static long fill_tables(u32 i, void* unused) {
  u32 chosen = scramble(i) % SERVERS;
  struct server server = {be32(0xac110000 + i), {2, 0, 0, 0, 2, i}};
  struct service service = {be32(0xc0000200 + i % 16), be16(i & 16 ? 80 : 443),
                            i & 32 ? PROTO_UDP : PROTO_TCP};
  bpf_map_update_elem(&rings, &i, &chosen, BPF_ANY);
  bpf_map_update_elem(&servers, &i, &server, BPF_ANY);
  if (i < 48) bpf_map_update_elem(&services, &service, &i, BPF_ANY);
  return 0;
}

XDP(setup) { return bpf_loop(SERVICES * RING_SIZE, fill_tables, 0, 0); }

#ifndef __bpf__
TRAFFIC(bytes) { return put_packet(bytes, numbered_flow(below(1 << 16)), payload_bytes()); }
#endif
