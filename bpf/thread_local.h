// Where a runtime's thread-local variable is.
#pragma once

#include <linux/types.h>

struct thread_local_place {
  __s32 offset;  // From the thread pointer, or else in the module's block.
  __u32 module;  // Its number in glibc's vector of blocks; 0 for none.
};

#ifndef __cplusplus
#include "walk.h"

INLINE __u64 thread_local_word(const struct walk* walk, const struct thread_local_place* place) {
  enum { VECTOR_AT = 8, ENTRY_BYTES = 16 };
  __u64 base = walk->registers.thread_pointer;
  if (place->module)
    base = user_word(user_word(base + VECTOR_AT) + (__u64)place->module * ENTRY_BYTES);
  return user_word(base + place->offset);
}
#endif
