// An XDP firewall. It drops what comes from blocked networks or goes to one TCP port, lowers the
// time to live of the rest, and counts the traffic to each service.
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct network {
  __u32 prefix_bits;
  __u8 address[4];
};

struct service {
  enum { TCP = IPPROTO_TCP, UDP = IPPROTO_UDP } protocol;
  __u32 port;
};

struct traffic {
  __u64 packets;
  __u64 bytes;
};

// Each network's value counts the packets dropped from it.
struct {
  __uint(type, BPF_MAP_TYPE_LPM_TRIE);
  __uint(max_entries, 1024);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, struct network);
  __type(value, __u64);
} blocked SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct service);
  __type(value, struct traffic);
} services SEC(".maps");

const volatile __u16 closed_port = 0;
__u64 closed_port_drops;

static __noinline void count(const struct service* service, __u64 bytes) {
  struct traffic* traffic = bpf_map_lookup_elem(&services, service);
  if (traffic) {
    __sync_fetch_and_add(&traffic->packets, 1);
    __sync_fetch_and_add(&traffic->bytes, bytes);
  } else {
    const struct traffic first = {1, bytes};
    bpf_map_update_elem(&services, service, &first, BPF_NOEXIST);
  }
}

static __always_inline void lower_time_to_live(struct iphdr* ip) {
  const __u32 check = ip->check + bpf_htons(0x0100);
  ip->check = check + (check >= 0xffff);
  --ip->ttl;
}

SEC("xdp") int firewall(struct xdp_md* ctx) {
  const void* end = (void*)(long)ctx->data_end;
  struct ethhdr* ethernet = (void*)(long)ctx->data;
  struct iphdr* ip = (void*)(ethernet + 1);
  if ((void*)(ip + 1) > end || ethernet->h_proto != bpf_htons(ETH_P_IP)) return XDP_PASS;

  struct network source = {.prefix_bits = 32};
  __builtin_memcpy(source.address, &ip->saddr, sizeof source.address);
  __u64* drops = bpf_map_lookup_elem(&blocked, &source);
  if (drops) __sync_fetch_and_add(drops, 1);
  if (drops || ip->ttl <= 1) return XDP_DROP;

  // TCP's header starts with the same two ports.
  const struct udphdr* ports = (void*)((__u32*)ip + ip->ihl);
  if ((ip->protocol == TCP || ip->protocol == UDP) && (void*)(ports + 1) <= end) {
    const struct service service = {ip->protocol, bpf_ntohs(ports->dest)};
    if (service.protocol == TCP && service.port == closed_port) {
      __sync_fetch_and_add(&closed_port_drops, 1);
      if (closed_port_drops == 1) bpf_printk("%pI4 tried port %u", source.address, service.port);
      return XDP_DROP;
    }
    count(&service, bpf_ntohs(ip->tot_len));
  }
  lower_time_to_live(ip);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
