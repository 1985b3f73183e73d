// Where the C library keeps a thread's control block: just below the thread pointer, at a distance
// that depends on its version.
#pragma once

#include "walk.h"

// The values of its pthread keys, from the thread pointer. glibc's are here at the farthest.
enum { GLIBC_VALUES = 0x118 - 0x7c0, MUSL_VALUES_POINTER = -88 };

// Whether this is what pthread_self() gives in the walked thread. Others are a stack away.
INLINE int is_pthread_self(const struct walk* walk, __u64 id) {
  enum { LARGEST_BLOCK = 4096 };
  return walk->registers.thread_pointer - 1 - id < LARGEST_BLOCK;
}
