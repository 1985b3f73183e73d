// SPDX-License-Identifier: MIT OR GPL-2.0
// NAT: a cluster's services. A new connection to one is given a backend at random, its packets are
// sent there, and the replies get the service's address back. Each family has its own tail call.
#include "../twin.h"

enum { SERVICES = 48, MOST_BACKENDS = 8, TO_IP4 = 0, FAMILIES = 2 };
enum { TRANSLATED, RESTORED, NO_BACKEND, TABLE_FULL, MALFORMED_PACKET, REASONS };

struct frontend {
  u32 address;
  u16 port, slot;  // Slot 0 is the service itself, and the rest are its backends.
  u8 proto, pad[3];
};
struct service {
  u32 backend;
  u16 count, number;
};
struct target {
  u32 address;
  u16 port, pad;
};
struct tuple {
  u32 client, server;
  u16 client_port, server_port;
  u8 proto, is_reply, pad[2];
};
struct connection {
  u64 packets, bytes;
  u32 backend;
  u16 service;
  u8 seen_flags, is_closing;
};
struct metric {
  u64 packets, bytes;
};

HASH_MAP(services, struct frontend, struct service, 1024);
HASH_MAP(backends, u32, struct target, 1024);
ARRAY_MAP(frontends, struct target, SERVICES);
LRU_MAP(connections, struct tuple, struct connection, 16384);
PERCPU_HASH_MAP(metrics, u32, struct metric, 16);

INLINE int report(u32 reason, u32 length, int action) {
  struct metric first = {1, length}, *metric = bpf_map_lookup_elem(&metrics, &reason);
  if (metric) {
    metric->packets++;
    metric->bytes += length;
  } else {
    bpf_map_update_elem(&metrics, &reason, &first, BPF_ANY);
  }
  return action;
}

// RFC 1624.
INLINE void adjust_check(u16* check, u32 from, u32 to) {
  u32 sum = (u16) ~*check + (~from & 0xffff) + (~from >> 16) + (to & 0xffff) + (to >> 16);
  sum = (sum & 0xffff) + (sum >> 16);
  *check = ~(sum + (sum >> 16));
}

INLINE void rewrite(struct ip4* ip, u32* address, u16* port, u16* check, const struct target* to) {
  if (ip->proto == PROTO_TCP || *check != 0) {
    adjust_check(check, *address, to->address);
    adjust_check(check, *port, to->port);
    if (ip->proto == PROTO_UDP && *check == 0) *check = 0xffff;
  }
  adjust_check(&ip->check, *address, to->address);
  *address = to->address;
  *port = to->port;
}

INLINE void touch(struct connection* connection, u8 flags, u32 length) {
  __sync_fetch_and_add(&connection->packets, 1);
  __sync_fetch_and_add(&connection->bytes, length);
  connection->seen_flags |= flags;
  if (flags & (TCP_FIN | TCP_RST)) connection->is_closing = 1;
}

// Returns the backend's number, or 0.
SUBPROGRAM u32 open_connection(const struct tuple* tuple, const struct service* service) {
  struct frontend key = {tuple->server, tuple->server_port,
                         1 + bpf_get_prandom_u32() % service->count, tuple->proto};
  struct service* slot = bpf_map_lookup_elem(&services, &key);
  struct target* backend = slot ? bpf_map_lookup_elem(&backends, &slot->backend) : 0;
  if (!backend) return 0;
  struct connection fresh = {.backend = slot->backend, .service = service->number};
  struct tuple reply = {tuple->client, backend->address, tuple->client_port,
                        backend->port, tuple->proto,     1};
  if (bpf_map_update_elem(&connections, tuple, &fresh, BPF_ANY) < 0 ||
      bpf_map_update_elem(&connections, &reply, &fresh, BPF_ANY) < 0)
    return 0;
  return fresh.backend;
}

XDP(from_ip4) {
  PACKET(data, end);
  const u32 length = end - data;
  struct ip4* ip = (void*)(data + sizeof(struct eth));
  if (!FITS(ip, end)) return report(MALFORMED_PACKET, length, XDP_DROP);
  if (ip->fragment & be16(0x3fff)) return XDP_PASS;
  struct udp* ports = (void*)((u8*)ip + (ip->version_ihl & 15) * 4);
  u16* check;
  u8 flags = 0;
  if (ip->proto == PROTO_TCP) {
    struct tcp* tcp = (void*)ports;
    if (!FITS(tcp, end)) return report(MALFORMED_PACKET, length, XDP_DROP);
    check = &tcp->check;
    flags = tcp->flags;
  } else if (ip->proto == PROTO_UDP) {
    if (!FITS(ports, end)) return report(MALFORMED_PACKET, length, XDP_DROP);
    check = &ports->check;
  } else {
    return XDP_PASS;
  }

  struct frontend key = {ip->dst, ports->dport, 0, ip->proto};
  struct service* service = bpf_map_lookup_elem(&services, &key);
  if (!service) {
    struct tuple reply = {ip->dst, ip->src, ports->dport, ports->sport, ip->proto, 1};
    struct connection* connection = bpf_map_lookup_elem(&connections, &reply);
    if (!connection) return XDP_PASS;
    u32 number = connection->service;
    struct target* frontend = bpf_map_lookup_elem(&frontends, &number);
    if (!frontend) return XDP_PASS;
    touch(connection, flags, length);
    rewrite(ip, &ip->src, &ports->sport, check, frontend);
    return report(RESTORED, length, XDP_PASS);
  }
  if (service->count == 0) return report(NO_BACKEND, length, XDP_DROP);

  struct tuple tuple = {ip->src, ip->dst, ports->sport, ports->dport, ip->proto};
  struct connection* connection = bpf_map_lookup_elem(&connections, &tuple);
  u32 number;
  if (connection && !(connection->is_closing && flags == TCP_SYN)) {
    touch(connection, flags, length);
    number = connection->backend;
  } else {
    number = open_connection(&tuple, service);
    if (!number) return report(TABLE_FULL, length, XDP_DROP);
  }
  struct target* backend = bpf_map_lookup_elem(&backends, &number);
  if (!backend) return report(NO_BACKEND, length, XDP_DROP);
  rewrite(ip, &ip->dst, &ports->dport, check, backend);
  return report(TRANSLATED, length, XDP_PASS);
}

PROGRAMS(families, FAMILIES, [TO_IP4] = from_ip4);

XDP(entry) {
  PACKET(data, end);
  struct eth* eth = (void*)data;
  if (FITS(eth, end) && eth->type == be16(ETH_IP4)) bpf_tail_call(ctx, &families, TO_IP4);
  return XDP_PASS;
}

INLINE u32 count_backends(u32 service) { return service == 21 ? 0 : 1 + scramble(service) % 3; }
INLINE struct frontend numbered_frontend(u32 service) {
  return (struct frontend){be32(0xc0000200 + service % 16),
                           be16(service < 16   ? 443
                                : service < 32 ? 80
                                               : 53),
                           0, service < 32 ? PROTO_TCP : PROTO_UDP};
}

static long add_slot(u32 i, void* unused) {
  u32 number = i / MOST_BACKENDS;
  struct frontend key = numbered_frontend(number);
  struct service service = {i, count_backends(number), number};
  struct target frontend = {key.address, key.port}, backend = {be32(0xac140000 + i), be16(8443)};
  key.slot = i % MOST_BACKENDS;
  if (key.slot > service.count) return 0;
  bpf_map_update_elem(&services, &key, &service, BPF_ANY);
  bpf_map_update_elem(&frontends, &number, &frontend, BPF_ANY);
  if (key.slot != 0) bpf_map_update_elem(&backends, &service.backend, &backend, BPF_ANY);
  return 0;
}

XDP(setup) { return bpf_loop(SERVICES * MOST_BACKENDS, add_slot, 0, 0); }

#ifndef __bpf__
// The traffic cannot know which backend was chosen, so a reply from another is a stranger's packet.
TRAFFIC(bytes) {
  static u8 is_open[2048];
  const u32 number = popular(sizeof is_open), service = scramble(~number) % SERVICES;
  struct flow_of_traffic flow = numbered_flow(number);
  if (percent(10)) return put_packet(bytes, flow, payload_bytes());
  const struct frontend frontend = numbered_frontend(service);
  flow.is_ip6 = flow.has_vlan = 0;
  flow.proto = frontend.proto;
  if (is_open[number] && percent(45)) {
    flow.dst = 0xac140001 + service * MOST_BACKENDS + below(count_backends(service) ?: 1);
    flow.dport = 8443;
    return put_packet(bytes, answer_to(flow), payload_bytes());
  }
  flow.dst = be32(frontend.address);
  flow.dport = be16(frontend.port);
  flow.flags = !is_open[number] ? TCP_SYN : percent(6) ? TCP_FIN | TCP_ACK : TCP_ACK;
  is_open[number] = !(flow.flags & TCP_FIN);
  return put_packet(bytes, flow, flow.flags == TCP_ACK ? payload_bytes() : 0);
}
#endif
