// SPDX-License-Identifier: MIT OR GPL-2.0
// What a native twin shares with the benchmark. Both C and C++ read this.
#pragma once

// NOLINTBEGIN
#include <stdint.h>

struct twin_packet {
  unsigned long data, data_end;
  uint32_t len, protocol, ifindex, ingress_ifindex, mark, priority, hash, tc_index, cb[5];
};

enum { TWIN_RING_BYTES = 1 << 18, TWIN_LONGEST_INPUT = 1514 };
#define TWIN_BUSY (1U << 31)
#define TWIN_DISCARDED (1U << 30)

struct twin_host {
  int is_scripted;  // While results are compared, so that both sides see the same times.
  uint32_t cpu, redirect, produced, consumed;
  uint64_t time_ns, random_state, pid_tgid, uid_gid;
  unsigned long lowest, highest;  // How far a packet may grow.
  char comm[16];
  uint8_t ring[2 * TWIN_RING_BYTES];  // A record may run past the middle.
};

static inline uint64_t twin_scripted_time(struct twin_host* host) { return host->time_ns += 700; }

static inline uint32_t twin_random(struct twin_host* host) {
  return (host->random_state = host->random_state * 6364136223846793005ULL + 1) >> 32;
}
// NOLINTEND
