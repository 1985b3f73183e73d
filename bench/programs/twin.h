// SPDX-License-Identifier: MIT OR GPL-2.0
// Lets one source compile both as a BPF program and as its native twin. See README.md.
#pragma once

#include "../workloads/workload.h"

#define memcpy __builtin_memcpy
#define memset __builtin_memset

#ifdef __bpf__

#define XDP(name) SEC("xdp") int name(struct xdp_md* ctx)
#define TC(name) SEC("tc") int name(struct __sk_buff* ctx)
#define TRACEPOINT(name, record_t) SEC("tracepoint/bench/event") int name(record_t* ctx)
#define SETTING const volatile
#define SUBPROGRAM OUTLINE

#define ARRAY_MAP(name, value_t, n) MAP(BPF_MAP_TYPE_ARRAY, name, u32, value_t, n)
#define PERCPU_ARRAY_MAP(name, value_t, n) MAP(BPF_MAP_TYPE_PERCPU_ARRAY, name, u32, value_t, n)
#define HASH_MAP(name, key_t, value_t, n) MAP(BPF_MAP_TYPE_HASH, name, key_t, value_t, n)
#define PERCPU_HASH_MAP(name, key_t, value_t, n) \
  MAP(BPF_MAP_TYPE_PERCPU_HASH, name, key_t, value_t, n)
#define LRU_MAP(name, key_t, value_t, n) MAP(BPF_MAP_TYPE_LRU_HASH, name, key_t, value_t, n)
#define LPM_MAP(name, key_t, value_t, n)  \
  struct {                                \
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);  \
    __uint(max_entries, n);               \
    __uint(map_flags, BPF_F_NO_PREALLOC); \
    __type(key, key_t);                   \
    __type(value, value_t);               \
  } name SEC(".maps")
#define RING(name)                      \
  struct {                              \
    __uint(type, BPF_MAP_TYPE_RINGBUF); \
    __uint(max_entries, 1 << 18);       \
  } name SEC(".maps")

#else

#include "twin_helpers.h"
#include "twin_maps.h"

#define XDP(name) EXPORT int name(struct xdp_md* ctx)
#define TC(name) EXPORT int name(struct __sk_buff* ctx)
#define TRACEPOINT(name, record_t) EXPORT int name(record_t* ctx)

// Set before loading, and so unknown to the compiler.
#define SETTING __attribute__((used))

// In C, the compiler chooses what to inline.
#define SUBPROGRAM static

#endif

enum { TC_OK = 0, TC_SHOT = 2 };
enum { PROTO_ICMP = 1 };
enum { TCP_FIN = 1, TCP_SYN = 2, TCP_RST = 4, TCP_PSH = 8, TCP_ACK = 16 };

INLINE u16 fold_sum(u64 sum) {
  sum = (sum & 0xffffffff) + (sum >> 32);
  sum = (sum & 0xffff) + (sum >> 16);
  sum = (sum & 0xffff) + (sum >> 16);
  return sum + (sum >> 16);
}

// A well-mixed number for each number, from which tables and traffic are both made.
INLINE u32 scramble(u32 n) {
  n = (n ^ n >> 16) * 0x7feb352d;
  n = (n ^ n >> 15) * 0x846ca68b;
  return n ^ n >> 16;
}

#ifndef __bpf__
#include "traffic.h"
#endif
