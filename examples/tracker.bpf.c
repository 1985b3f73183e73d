// A connection tracker. It counts each UDP flow's packets, and reports the flow once it falls idle.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum { CLOCK_MONOTONIC = 1 };

struct flow {
  __be32 source;
  __be32 destination;
  __be16 source_port;
  __be16 destination_port;
};

struct state {
  struct bpf_timer idle;
  __u64 packets;
};

struct ended {
  struct flow flow;
  __u32 packets;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4096);
  __type(key, struct flow);
  __type(value, struct state);
} flows SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 16);
} endings SEC(".maps");

const volatile __u64 idle_seconds = 30;

static int expire(void* map, struct flow* flow, struct state* state) {
  struct ended ended = {*flow, state->packets};
  bpf_ringbuf_output(&endings, &ended, sizeof ended, 0);
  bpf_map_delete_elem(&flows, flow);
  return 0;
}

static __always_inline struct state* add_flow(const struct flow* flow) {
  const struct state fresh = {};
  bpf_map_update_elem(&flows, flow, &fresh, BPF_NOEXIST);
  struct state* state = bpf_map_lookup_elem(&flows, flow);
  if (!state) return 0;
  bpf_timer_init(&state->idle, &flows, CLOCK_MONOTONIC);
  bpf_timer_set_callback(&state->idle, expire);
  return state;
}

SEC("tc")
int track(struct __sk_buff* skb) {
  struct iphdr ip;
  struct udphdr udp;
  if (skb->protocol != bpf_htons(ETH_P_IP) || bpf_skb_load_bytes(skb, ETH_HLEN, &ip, sizeof ip) ||
      ip.protocol != IPPROTO_UDP ||
      bpf_skb_load_bytes(skb, ETH_HLEN + ip.ihl * 4, &udp, sizeof udp))
    return TC_ACT_OK;
  const struct flow flow = {ip.saddr, ip.daddr, udp.source, udp.dest};
  struct state* state = bpf_map_lookup_elem(&flows, &flow);
  if (!state) state = add_flow(&flow);
  if (!state) return TC_ACT_OK;
  __sync_fetch_and_add(&state->packets, 1);
  bpf_timer_start(&state->idle, idle_seconds * 1000000000, 0);
  return TC_ACT_OK;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
