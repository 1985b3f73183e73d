// What the network's test programs share. A case sets a call's arguments, and expects `result`.
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>

// These need the types above.
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define KERNELS __attribute__((preserve_access_index))
#define AF_INET 2
#define AF_INET6 10

char LICENSE[] SEC("license") = "GPL";

__u64 flags;
__u32 size;
long result;

// The verifier must see that a size fits its buffer.
static __always_inline __u64 size_up_to(__u64 most) {
  __u64 bytes = size;
  asm volatile("if %0 <= %1 goto +1; %0 = %1; if %0 != 0 goto +1; %0 = 1"
               : "+r"(bytes)
               : "i"(most));
  return bytes;
}

struct sock_common {
  __be32 skc_daddr;
  __be16 skc_dport;
  __u16 skc_num;
  unsigned short skc_family;
} KERNELS;

struct sock {
  struct sock_common __sk_common;
  __u32 sk_mark;
} KERNELS;

struct tcp_sock {
  __u32 snd_cwnd;
  __u32 rcv_nxt;
} KERNELS;

struct net_device {
  int ifindex;
  unsigned int mtu;
} KERNELS;

struct sk_buff {
  struct net_device* dev;
  unsigned int len;
  __u32 mark;
  __be16 protocol;
  __u16 network_header;
  unsigned char* head;
  unsigned char* data;
} KERNELS;

extern void* bpf_cast_to_kern_ctx(void* context) __ksym;
