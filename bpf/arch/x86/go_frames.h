#pragma once

#include "walk.h"

// In runtime.cgocallback's frames: where the system stack went on before, from the stack pointer,
// and where the goroutine goes on, from the CFA.
enum { CALLBACK_SYSTEM_SP_AT = 0, CALLBACK_PC_AT = -8 };

INLINE __u64 find_running_goroutine(const struct walk* walk) {
  return user_u64(walk->registers.thread_pointer + FACTS(walk, go)->goroutine_at);
}

INLINE void load_goroutine_link(struct walk* walk, __u64 goroutine) {}
