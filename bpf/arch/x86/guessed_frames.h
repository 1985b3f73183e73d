#pragma once

#include "native.h"

// Generated code is taken to keep a frame pointer, unless it is about to make its frame or to
// return. The trampolines of `python -X perf` are just a call, and then: add rsp, 8; ret
INLINE enum outcome guess_caller(struct walk* walk, const struct region* region) {
  enum { PUSH_BP = 0x55, RETURN = 0xc3 };
  const __u64 sp = walk->registers.general[SP];
  const __u64 code = walk->stash_distance ? 0 : user_u64(walk->registers.pc);
  add_frame(walk, GUESSED_CALLER, 0, 0);
  if ((code & 0xffffffffff) == 0xc308c48348) return return_to(walk, sp + 16, sp + 8);
  if ((__u8)code == RETURN || ((__u8)code == PUSH_BP && walk->was_interrupted && !region->rules))
    return return_to(walk, sp + 8, sp);
  return follow_frame_pointer(walk);
}
