// SPDX-License-Identifier: MIT OR GPL-2.0
// A tracer: follows TCP sockets through their changes of state, and reports each session that
// passes the filters when it closes, with its owner and how long it lasted.
#include "../twin.h"

enum { ESTABLISHED = 1, SYN_SENT, SYN_RECV, FIN_WAIT1, FIN_WAIT2, CLOSE = 7, CLOSE_WAIT, LAST_ACK };
enum { INET = 2, INET6 = 10, MOST_PORTS = 16, SLOTS = 32 };

// The record of sock:inet_sock_set_state.
struct state_change {
  u64 common, socket;
  int old_state, new_state;
  u16 sport, dport, family, protocol;
  u8 saddr[4], daddr[4], saddr_v6[16], daddr_v6[16];
};
struct owner {
  u32 pid, uid;
  char comm[16];
};
struct event {
  u8 saddr[16], daddr[16];
  u64 closed_us, span_us;
  struct owner owner;
  u16 sport, dport, family, last_state;
};
struct histogram {
  u32 slots[SLOTS];
};

SETTING u16 wanted_family = 0;
SETTING u32 wanted_pid = 0;
SETTING u32 port_count = 5;
SETTING u16 wanted_ports[MOST_PORTS] = {22, 80, 443, 5432, 6379};

HASH_MAP(births, u64, u64, 10240);
HASH_MAP(owners, u64, struct owner, 10240);
HASH_MAP(spans_by_port, u32, struct histogram, 64);
RING(events);

static struct histogram no_spans;

INLINE u32 log2_of(u64 value) {
  u32 result = 0;
  for (u32 step = 32; step != 0; step /= 2) {
    const u32 shift = (value >> step != 0) * step;
    value >>= shift;
    result |= shift;
  }
  return result;
}

// Returns whichever of the two is wanted, or 0.
INLINE u32 find_port(u16 sport, u16 dport) {
  for (u32 i = 0; i < MOST_PORTS && i < port_count; i++) {
    const u16 port = wanted_ports[i];
    if (port == sport || port == dport) return port;
  }
  return 0;
}

INLINE void count_span(u32 port, u64 span_us) {
  struct histogram* spans = bpf_map_lookup_elem(&spans_by_port, &port);
  if (!spans) {
    bpf_map_update_elem(&spans_by_port, &port, &no_spans, BPF_NOEXIST);
    spans = bpf_map_lookup_elem(&spans_by_port, &port);
    if (!spans) return;
  }
  u64 slot = log2_of(span_us);
  OPAQUE(slot);
  if (slot >= SLOTS) slot = SLOTS - 1;
  __sync_fetch_and_add(&spans->slots[slot], 1);
}

TRACEPOINT(entry, struct state_change) {
  if (ctx->protocol != PROTO_TCP) return 0;
  const u16 family = ctx->family;
  if (wanted_family && family != wanted_family) return 0;
  const u32 port = find_port(ctx->sport, ctx->dport);
  if (port_count && !port) return 0;
  u64 socket = ctx->socket;
  const int state = ctx->new_state;

  if (state < FIN_WAIT1) {
    u64 now_ns = bpf_ktime_get_ns();
    bpf_map_update_elem(&births, &socket, &now_ns, BPF_ANY);
  }
  // Only these changes happen in the owner's own context.
  if (state == SYN_SENT || state == LAST_ACK) {
    struct owner owner = {bpf_get_current_pid_tgid() >> 32, bpf_get_current_uid_gid()};
    if (wanted_pid && owner.pid != wanted_pid) return 0;
    bpf_get_current_comm(owner.comm, sizeof owner.comm);
    bpf_map_update_elem(&owners, &socket, &owner, BPF_ANY);
  }
  if (state != CLOSE) return 0;

  u64* born_ns = bpf_map_lookup_elem(&births, &socket);
  if (born_ns) {
    const u64 now_ns = bpf_ktime_get_ns();
    struct event event = {.closed_us = now_ns / 1000,
                          .span_us = (now_ns - *born_ns) / 1000,
                          .sport = ctx->sport,
                          .dport = ctx->dport,
                          .family = family,
                          .last_state = ctx->old_state};
    struct owner* owner = bpf_map_lookup_elem(&owners, &socket);
    if (owner) event.owner = *owner;
    if (family == INET) {
      bpf_probe_read_kernel(event.saddr, sizeof ctx->saddr, ctx->saddr);
      bpf_probe_read_kernel(event.daddr, sizeof ctx->daddr, ctx->daddr);
    } else {
      bpf_probe_read_kernel(event.saddr, sizeof ctx->saddr_v6, ctx->saddr_v6);
      bpf_probe_read_kernel(event.daddr, sizeof ctx->daddr_v6, ctx->daddr_v6);
    }
    count_span(port, event.span_us);
    bpf_ringbuf_output(&events, &event, sizeof event, 0);
    bpf_map_delete_elem(&births, &socket);
  }
  bpf_map_delete_elem(&owners, &socket);
  return 0;
}

#ifndef __bpf__
// Each socket goes through the life of a client or of a server, and is then used again.
TRAFFIC(bytes) {
  static const u8 kLives[2][6] = {{CLOSE, SYN_SENT, ESTABLISHED, FIN_WAIT1, FIN_WAIT2, CLOSE},
                                  {CLOSE, SYN_RECV, ESTABLISHED, CLOSE_WAIT, LAST_ACK, CLOSE}};
  static u32 steps[1024];
  const u32 number = popular(1024), step = steps[number]++, session = number << 16 | step / 5;
  const int is_server = scramble(session) % 3 == 0;
  struct flow_of_traffic flow = numbered_flow(session);
  if (is_server) flow = answer_to(flow);
  struct state_change* change = (void*)bytes;
  *change = (struct state_change){0,
                                  0xffff888104000000 + number * 2368,
                                  kLives[is_server][step % 5],
                                  kLives[is_server][step % 5 + 1],
                                  flow.sport,
                                  flow.dport,
                                  flow.is_ip6 ? INET6 : INET,
                                  scramble(~session) % 50 ? PROTO_TCP : 262};
  const u32 src = be32(flow.src), dst = be32(flow.dst);
  memcpy(flow.is_ip6 ? change->saddr_v6 + 12 : change->saddr, &src, 4);
  memcpy(flow.is_ip6 ? change->daddr_v6 + 12 : change->daddr, &dst, 4);
  return sizeof *change;
}
#endif
