#pragma once

#include "walk.h"

// In runtime.cgocallback's frames: where the system stack went on before, from the stack pointer,
// and where the goroutine goes on, from the CFA.
enum { CALLBACK_SYSTEM_SP_AT = 16, CALLBACK_PC_AT = -48 };

// Go's code has it in a register. A program with cgo also keeps it in thread-local storage.
INLINE __u64 find_running_goroutine(const struct walk* walk) {
  const __s32 at = FACTS(walk, go)->goroutine_at;
  const __u64 thread = walk->registers.thread_pointer;
  const __u64 stored = thread && at ? user_u64(thread + at) : 0;
  return stored ?: walk->registers.general[X28];
}

// A function that asks for more stack has no frame yet.
INLINE void load_goroutine_link(struct walk* walk, __u64 goroutine) {
  walk->registers.general[LR] = user_u64(goroutine + FACTS(walk, go)->goroutine_link_at);
}
