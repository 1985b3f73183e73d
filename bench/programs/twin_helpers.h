// SPDX-License-Identifier: MIT OR GPL-2.0
// The helpers, as a C programmer would write them for one thread: inlined, and with no lock.
#pragma once

#include <string.h>
#include <time.h>

#include "twin_host.h"

#define EXPORT __attribute__((visibility("default")))

// Hidden, so that the twin reaches it directly.
struct twin_host host;
EXPORT struct twin_host* twin_host(void) { return &host; }

// It starts as struct xdp_md does, and the benchmark passes one for either.
#define __sk_buff twin_packet

enum { XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX, XDP_REDIRECT };
enum { BPF_F_PSEUDO_HDR = 0x10, BPF_F_MARK_MANGLED_0 = 0x20 };

INLINE u64 bpf_ktime_get_ns(void) {
  if (UNLIKELY(host.is_scripted)) return twin_scripted_time(&host);
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ull + now.tv_nsec;
}

INLINE u32 bpf_get_prandom_u32(void) { return twin_random(&host); }
INLINE u32 bpf_get_smp_processor_id(void) { return host.cpu; }
INLINE u64 bpf_get_current_pid_tgid(void) { return host.pid_tgid; }
INLINE u64 bpf_get_current_uid_gid(void) { return host.uid_gid; }

INLINE long bpf_get_current_comm(void* name, u32 bytes) {
  memcpy(name, host.comm, bytes);
  return 0;
}

INLINE long bpf_probe_read_kernel(void* target, u32 bytes, const void* source) {
  memcpy(target, source, bytes);
  return 0;
}

INLINE long bpf_probe_read_kernel_str(void* target, u32 bytes, const void* source) {
  const u32 length = strnlen(source, bytes - 1);
  memcpy(target, source, length);
  ((char*)target)[length] = 0;
  return length + 1;
}

struct bpf_spin_lock {
  u32 held;
};
INLINE void bpf_spin_lock(struct bpf_spin_lock* lock) {
  while (__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE)) continue;
}
INLINE void bpf_spin_unlock(struct bpf_spin_lock* lock) {
  __atomic_store_n(&lock->held, 0, __ATOMIC_RELEASE);
}

#define bpf_loop(rounds, callback, data, flags)           \
  ({                                                      \
    u32 round_ = 0;                                       \
    for (const u32 rounds_ = (rounds); round_ < rounds_;) \
      if (callback(round_++, data)) break;                \
    (long)round_;                                         \
  })
#define bpf_tail_call(ctx, map, index) tail_call((*(map)), index)

#define bpf_redirect(device, flags) \
  (host.redirect = (device), _Generic(ctx, struct xdp_md *: XDP_REDIRECT, default: 7))

INLINE long bpf_xdp_adjust_head(struct xdp_md* ctx, int delta) {
  const unsigned long data = ctx->data + delta;
  if (data < host.lowest || data + sizeof(struct eth) > ctx->data_end) return -22;
  ctx->data = data;
  return 0;
}

INLINE long bpf_xdp_adjust_tail(struct xdp_md* ctx, int delta) {
  const unsigned long end = ctx->data_end + delta;
  if (end > host.highest || end < ctx->data + sizeof(struct eth)) return -22;
  if (delta > 0) memset((void*)ctx->data_end, 0, delta);
  ctx->data_end = end;
  return 0;
}

INLINE long move_bytes_(unsigned long data, unsigned long end, u32 offset, void* other, u32 bytes,
                        int stores) {
  u8* at = (u8*)data + offset;
  if (at + bytes > (u8*)end) return -14;
  memcpy(stores ? at : other, stores ? other : at, bytes);
  return 0;
}
#define bpf_skb_load_bytes(ctx, offset, to, bytes) \
  move_bytes_((ctx)->data, (ctx)->data_end, offset, to, bytes, 0)
#define bpf_skb_store_bytes(ctx, offset, from, bytes, flags) \
  move_bytes_((ctx)->data, (ctx)->data_end, offset, from, bytes, 1)
#define bpf_xdp_load_bytes bpf_skb_load_bytes
#define bpf_xdp_store_bytes(ctx, offset, from, bytes) \
  bpf_skb_store_bytes(ctx, offset, from, bytes, 0)
#define bpf_skb_pull_data(ctx, bytes) ((bytes) <= (ctx)->len ? 0L : -12L)

INLINE u16 fold_sum(u64 sum);

INLINE long bpf_csum_diff(const void* from, u32 from_bytes, const void* to, u32 to_bytes,
                          u32 seed) {
  u64 sum = seed;
  for (u32 i = 0; i < from_bytes / 4; i++) sum += ~((const u32*)from)[i];
  for (u32 i = 0; i < to_bytes / 4; i++) sum += ((const u32*)to)[i];
  return fold_sum(sum);
}

INLINE long bpf_l4_csum_replace(struct __sk_buff* ctx, u32 offset, u32 from, u32 to, u32 flags) {
  u16* field = (u16*)(ctx->data + offset);
  if (!FITS(field, (u8*)ctx->data_end)) return -14;
  if ((flags & BPF_F_MARK_MANGLED_0) && *field == 0) return 0;
  const u32 removed = (flags & 15) == 4 ? ~from : (flags & 15) == 2 ? (u16)~from : 0;
  *field = ~fold_sum((u64)(u16) ~*field + removed + to);
  if ((flags & BPF_F_MARK_MANGLED_0) && *field == 0) *field = 0xffff;
  return 0;
}
#define bpf_l3_csum_replace bpf_l4_csum_replace

// One ring serves all of a program's. The benchmark empties it after each batch.
#define RING(name) struct name
#define bpf_ringbuf_reserve(ring, bytes, flags) reserve_(bytes)
#define bpf_ringbuf_submit(record, flags) commit_(record, 0)
#define bpf_ringbuf_discard(record, flags) commit_(record, TWIN_DISCARDED)
#define bpf_ringbuf_output(ring, data, bytes, flags) output_(data, bytes)

INLINE void* reserve_(u32 bytes) {
  const u32 start = host.produced, end = start + (bytes + 15) / 8 * 8;
  if (end - host.consumed > TWIN_RING_BYTES) return 0;
  u32* header = (u32*)&host.ring[start % TWIN_RING_BYTES];
  *header = bytes | TWIN_BUSY;
  __atomic_store_n(&host.produced, end, __ATOMIC_RELEASE);
  return header + 2;
}

INLINE void commit_(void* record, u32 flag) {
  u32* header = (u32*)record - 2;
  __atomic_store_n(header, (*header & ~TWIN_BUSY) | flag, __ATOMIC_RELEASE);
}

INLINE long output_(const void* data, u32 bytes) {
  void* record = reserve_(bytes);
  if (!record) return -11;
  commit_(memcpy(record, data, bytes), 0);
  return 0;
}
