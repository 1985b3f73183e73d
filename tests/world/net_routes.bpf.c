// Routes, devices and redirects.

#include "network.h"

struct bpf_fib_lookup query, answer;

static __always_inline int look_up(void* context) {
  answer = query;
  result = bpf_fib_lookup(context, &answer, size == 0 ? sizeof answer : 32, flags);
  return 0;
}

SEC("xdp") int xdp_route(struct xdp_md* context) { return look_up(context); }
SEC("tc") int tc_route(struct __sk_buff* skb) { return look_up(skb); }

__u32 device, mtu;
int growth;

static __always_inline int check(void* context) {
  mtu = size;
  result = bpf_check_mtu(context, device, &mtu, growth, flags);
  return 0;
}

SEC("xdp") int xdp_mtu(struct xdp_md* context) { return check(context); }
SEC("tc") int tc_mtu(struct __sk_buff* skb) { return check(skb); }
SEC("tc") int realm(struct __sk_buff* skb) { return bpf_get_route_realm(skb); }

int changes_mind;

SEC("xdp") int xdp_redirect(struct xdp_md* context) {
  const int verdict = bpf_redirect(device, flags);
  return changes_mind ? XDP_PASS : verdict;
}

#define TARGETS(name, kind) \
  struct {                  \
    __uint(type, kind);     \
    __uint(max_entries, 4); \
    __type(key, __u32);     \
    __type(value, __u32);   \
  } name SEC(".maps")

TARGETS(ports, BPF_MAP_TYPE_DEVMAP);
TARGETS(cpus, BPF_MAP_TYPE_CPUMAP);
TARGETS(queues, BPF_MAP_TYPE_XSKMAP);

SEC("xdp") int to_port(struct xdp_md* context) { return bpf_redirect_map(&ports, device, flags); }
SEC("xdp") int to_cpu(struct xdp_md* context) { return bpf_redirect_map(&cpus, device, flags); }
SEC("xdp") int to_queue(struct xdp_md* context) { return bpf_redirect_map(&queues, device, flags); }

SEC("tc") int tc_redirect(struct __sk_buff* skb) {
  const int verdict = bpf_redirect(device, flags);
  return changes_mind ? 0 : verdict;
}

SEC("tc") int to_peer(struct __sk_buff* skb) { return bpf_redirect_peer(device, 0); }

SEC("tc") int to_neighbour(struct __sk_buff* skb) {
  struct bpf_redir_neigh hop = {.nh_family = AF_INET, .ipv4_nh = bpf_htonl(0x0a000001)};
  return bpf_redirect_neigh(device, &hop, sizeof hop, 0);
}

SEC("tc") int mirror(struct __sk_buff* skb) { return bpf_clone_redirect(skb, device, flags); }
