// From an address to the blob of HotSpot's code that holds it.
#pragma once

#include "java.h"
#include "native.h"

// In an interpreted frame, from its frame pointer.
enum { CALLERS_SP = -8, METHOD = -24 };

INLINE const struct java_code_heap* find_heap(const struct java_facts* at, __u64 address) {
  // They are in order.
  __u64 index = (at->heaps[1].start - 1 - address) >> 63;
  barrier_var(index);
  index += (at->heaps[2].start - 1 - address) >> 63;
  barrier_var(index);
  if (index >= JAVA_CODE_HEAPS) return 0;
  const struct java_code_heap* heap = &at->heaps[index];
  return address - heap->start < heap->bytes ? heap : 0;
}

// 0 for free space.
INLINE __u64 find_blob(const struct java_facts* at, const struct java_code_heap* heap,
                       __u64 address) {
  enum { MOST_HOPS = 12 };
  __u64 segment = (address - heap->start) >> at->segment_bits;
#pragma unroll
  for (int hop = 0; hop < MOST_HOPS; ++hop) segment -= user_u8(heap->segment_map + segment);
  if (user_u8(heap->segment_map + segment)) return 0;
  return heap->start + (segment << at->segment_bits) + at->block_header_bytes;
}

// Returns the frame's size.
INLINE __s64 add_compiled_frame(struct walk* walk, __u64 address, __u64 blob) {
  const struct java_facts* at = FACTS(walk, java);
  __u64* words = add_frame(walk, COMPILED_FRAME, address, 2);
  words[0] = blob;
  words[1] = user_u32(blob + at->blob_compile_id);
  return (__s64)(__s32)user_u32(blob + at->blob_frame_words) * 8;
}
