// Where a runtime's thread-local variable is.
#pragma once

#include <linux/types.h>

struct tls_location {
  __s32 offset;  // From the thread pointer, or else in the module's TLS block.
  __u32 module;  // Its index in glibc's dynamic thread vector (DTV); 0 for none.
};

#ifndef __cplusplus
#include "walk.h"

INLINE __u64 tls_u64(const struct walk* walk, const struct tls_location* place) {
  enum { ENTRY_BYTES = 16 };
  __u64 base = walk->registers.thread_pointer;
  if (place->module) base = user_u64(user_u64(base + DTV_AT) + (__u64)place->module * ENTRY_BYTES);
  return user_u64(base + place->offset);
}
#endif
