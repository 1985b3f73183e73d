// Where the C library keeps a thread's control block.
#pragma once

#include "walk.h"

// The values of its pthread keys, from the thread pointer.
enum { GLIBC_VALUES = 0x318, MUSL_VALUES_POINTER = 128 };

// Whether this is what pthread_self() gives in the walked thread.
INLINE int is_pthread_self(const struct walk* walk, __u64 id) {
  return id == walk->registers.thread_pointer;
}
