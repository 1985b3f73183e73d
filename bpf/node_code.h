#pragma once

#include "native.h"
#include "node.h"

INLINE int is_generated(const struct walk* walk, __u64 address) {
  __u32 index = walk->process.regions;
  const struct region* region =
      search(&regions, &index, address >> MEMORY_PAGE_BITS, REGION_LEVELS);
  return region && index && !(address >> USER_ADDRESS_BITS) && !region->rules;
}

INLINE void add_other_frame(struct walk* walk, __u64 address, __u64 marker) {
  __u64* words = add_frame(walk, COMPILED_FRAME, address, NODE_OTHER_FRAME_WORDS);
  words[0] = marker;
  words[1] = user_u64(address - sizeof(__u64));
}
