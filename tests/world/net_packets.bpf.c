// What Linux keeps beside a packet, and the program types that its test run can run.

#include "network.h"

struct bpf_tunnel_key sent, received;
__u64 get_flags;
__u8 options[12];
long second;

SEC("tc") int tunnel_key(struct __sk_buff* skb) {
  if (sent.tunnel_id != 0) second = bpf_skb_set_tunnel_key(skb, &sent, sizeof sent, flags);
  result = bpf_skb_get_tunnel_key(skb, &received, size_up_to(sizeof received), get_flags);
  return 0;
}

SEC("tc") int tunnel_options(struct __sk_buff* skb) {
  __u8 given[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  if (sent.tunnel_id != 0) bpf_skb_set_tunnel_key(skb, &sent, sizeof sent, 0);
  second =
      flags == 0 ? bpf_skb_set_tunnel_opt(skb, given, 8) : bpf_skb_set_tunnel_opt(skb, given, 7);
  result = bpf_skb_get_tunnel_opt(skb, options, size_up_to(sizeof options));
  return 0;
}

struct bpf_xfrm_state transform;

SEC("tc") int xfrm(struct __sk_buff* skb) {
  result = bpf_skb_get_xfrm_state(skb, flags, &transform, sizeof transform, 0);
  return 0;
}

__u32 requests[8];
int answers[8];

SEC("tc") int checksum_level(struct __sk_buff* skb) {
  for (int i = 0; i < 8; ++i) {
    if (requests[i] == 100) {
      answers[i] = bpf_skb_adjust_room(skb, 4, BPF_ADJ_ROOM_NET, flags);
    } else {
      answers[i] = bpf_csum_level(skb, requests[i]);
    }
  }
  return 0;
}

__u64 time;

SEC("tc") int timestamp(struct __sk_buff* skb) {
  result = bpf_skb_set_tstamp(skb, time, flags);
  second = skb->tstamp;
  return skb->tstamp_type;
}

SEC("cgroup_skb/egress") int congestion(struct __sk_buff* skb) {
  result = bpf_skb_ecn_set_ce(skb);
  return 1;
}

__u32 last_hash;

// Returns whether the hash is that of the packet before.
SEC("tc") int hash(struct __sk_buff* skb) {
  if (flags != 0) bpf_set_hash(skb, flags);
  const __u32 before = last_hash;
  last_hash = bpf_get_hash_recalc(skb);
  result = last_hash != 0 && last_hash == skb->hash;
  return before == last_hash;
}

__u32 cookie, error_in_answer;
int checked;

// Makes a cookie for the packet unless it has one, and checks the answer that a client would send.
SEC("tc") int syn_cookie(struct __sk_buff* skb) {
  struct iphdr v4 = {};
  struct ipv6hdr v6 = {};
  struct {
    struct tcphdr header;
    __u32 option;
  } tcp = {};
  const int is_v4 = skb->protocol == bpf_htons(ETH_P_IP);
  bpf_skb_load_bytes(skb, ETH_HLEN, &v4, sizeof v4);
  bpf_skb_load_bytes(skb, ETH_HLEN, &v6, sizeof v6);
  const __u64 bytes = size_up_to(sizeof tcp);
  bpf_skb_load_bytes(skb, ETH_HLEN + (is_v4 ? sizeof v4 : sizeof v6), &tcp, bytes);
  const __s64 made = is_v4 ? bpf_tcp_raw_gen_syncookie_ipv4(&v4, &tcp.header, bytes)
                           : bpf_tcp_raw_gen_syncookie_ipv6(&v6, &tcp.header, bytes);
  result = made < 0 ? made : made >> 32;
  if (cookie == 0 || flags == 0) cookie = made;
  tcp.header.seq = bpf_htonl(bpf_ntohl(tcp.header.seq) + 1);
  tcp.header.ack_seq = bpf_htonl(cookie + 1 + error_in_answer);
  checked = is_v4 ? bpf_tcp_raw_check_syncookie_ipv4(&v4, &tcp.header)
                  : bpf_tcp_raw_check_syncookie_ipv6(&v6, &tcp.header);
  return 0;
}

__u8 header[64];

SEC("lwt_in") int encapsulate(struct __sk_buff* skb) {
  result = bpf_lwt_push_encap(skb, flags, header, size_up_to(sizeof header));
  second = bpf_ntohs(skb->protocol);
  return BPF_OK;
}

__u32 offset;
int growth;

SEC("lwt_seg6local") int edit_segments(struct __sk_buff* skb) {
  if (growth != 0) second = bpf_lwt_seg6_adjust_srh(skb, offset, growth);
  result = bpf_lwt_seg6_store_bytes(skb, offset, header, size_up_to(sizeof header));
  return BPF_OK;
}

SEC("lwt_seg6local") int end_segment(struct __sk_buff* skb) {
  result = bpf_lwt_seg6_action(skb, flags, header, size_up_to(sizeof header));
  return result == 0 ? BPF_REDIRECT : BPF_DROP;
}

SEC("flow_dissector") int dissect(struct __sk_buff* skb) {
  struct bpf_flow_keys* keys = skb->flow_keys;
  struct iphdr* ip = (void*)(long)skb->data + ETH_HLEN;
  __be16* ports = (void*)(ip + 1);
  result = keys->flags;
  if (keys->n_proto != bpf_htons(ETH_P_IP) || (void*)(ports + 2) > (void*)(long)skb->data_end)
    return BPF_DROP;
  keys->addr_proto = ETH_P_IP;
  keys->ip_proto = ip->protocol;
  keys->ipv4_src = ip->saddr;
  keys->ipv4_dst = ip->daddr;
  keys->sport = ports[0];
  keys->dport = ports[1];
  keys->thoff += sizeof *ip + offset;
  return BPF_OK;
}

struct nf_hook_state {
  __u8 hook;
  __u8 pf;
} KERNELS;

struct bpf_nf_ctx {
  const struct nf_hook_state* state;
  struct sk_buff* skb;
};

extern int bpf_dynptr_from_skb(struct __sk_buff* skb, __u64 flags, struct bpf_dynptr* made) __ksym;
extern void* bpf_dynptr_slice(const struct bpf_dynptr* dynptr, __u64 offset, void* buffer,
                              __u64 bytes) __ksym;

struct {
  int hook, family, len, mark, ifindex, protocol;
} seen;

SEC("netfilter") int filter(struct bpf_nf_ctx* context) {
  seen.hook = context->state->hook;
  seen.family = context->state->pf;
  seen.len = context->skb->len;
  struct bpf_dynptr packet;
  struct iphdr copy;
  if (bpf_dynptr_from_skb((void*)context->skb, 0, &packet) != 0) return 0;
  const struct iphdr* ip = bpf_dynptr_slice(&packet, 0, &copy, sizeof copy);
  return ip != NULL && ip->protocol != IPPROTO_UDP;
}

SEC("tc") int kernels_skb(struct __sk_buff* context) {
  const struct sk_buff* skb = bpf_cast_to_kern_ctx(context);
  seen.len = skb->len;
  seen.mark = skb->mark;
  seen.ifindex = skb->dev->ifindex;
  seen.protocol = bpf_ntohs(skb->protocol);
  __u8 ttl = 0;
  bpf_probe_read_kernel(&ttl, 1, skb->head + skb->network_header + 8);
  return ttl;
}

struct xdp_rxq_info {
  struct net_device* dev;
} KERNELS;

struct xdp_buff {
  struct xdp_rxq_info* rxq;
} KERNELS;

SEC("xdp") int kernels_frame(struct xdp_md* context) {
  const struct xdp_buff* frame = bpf_cast_to_kern_ctx(context);
  return frame->rxq->dev->ifindex;
}

extern int bpf_xdp_pull_data(struct xdp_md* context, __u32 bytes) __ksym;

SEC("xdp.frags") int pull_frame(struct xdp_md* context) {
  result = bpf_xdp_pull_data(context, size);
  second = context->data_end - context->data;
  return XDP_PASS;
}

enum xdp_rss_hash_type { XDP_RSS_TYPE_NONE };

extern int bpf_xdp_metadata_rx_timestamp(const struct xdp_md* context, __u64* time) __ksym;
extern int bpf_xdp_metadata_rx_hash(const struct xdp_md* context, __u32* hash,
                                    enum xdp_rss_hash_type* type) __ksym;
extern int bpf_xdp_metadata_rx_vlan_tag(const struct xdp_md* context, __be16* protocol,
                                        __u16* tag) __ksym;

struct {
  __u64 time;
  __u32 hash;
  enum xdp_rss_hash_type type;
  __be16 protocol;
  __u16 tag;
} hints;

SEC("xdp") int driver_hints(struct xdp_md* context) {
  answers[0] = bpf_xdp_metadata_rx_timestamp(context, &hints.time);
  answers[1] = bpf_xdp_metadata_rx_hash(context, &hints.hash, &hints.type);
  answers[2] = bpf_xdp_metadata_rx_vlan_tag(context, &hints.protocol, &hints.tag);
  return XDP_PASS;
}

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __type(key, int);
  __type(value, int);
} samples SEC(".maps");

struct sample {
  __u32 length;
  __u8 bytes[4];
} sample;

SEC("tp_btf/kfree_skb") int BPF_PROG(sample_skb, struct sk_buff* skb) {
  __u32 length = skb->len;
  result = bpf_skb_output(skb, &samples, (__u64)size << 32 | BPF_F_CURRENT_CPU, &length, 4);
  return 0;
}

SEC("fentry/xdp_do_redirect")
int BPF_PROG(sample_frame, struct net_device* dev, struct xdp_buff* xdp) {
  __u32 mtu = dev->mtu;
  result = bpf_xdp_output(xdp, &samples, (__u64)size << 32 | BPF_F_CURRENT_CPU, &mtu, 4);
  return 0;
}
