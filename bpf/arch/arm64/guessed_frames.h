#pragma once

#include "instructions.h"
#include "native.h"

INLINE enum outcome return_by_link(struct walk* walk, __u64 frame_bytes) {
  const __u64* general = walk->registers.general;
  return return_to_address(walk, general[SP] + frame_bytes, general[LR]);
}

// Whether the frame pointer is certainly this frame's: its record has the link register's value.
INLINE int has_linked_record(const struct walk* walk) {
  const __u64* general = walk->registers.general;
  return strip_signature(stack_u64(walk, general[FP] + 8) ^ general[LR]) == 0;
}

// Whether interrupted code has yet to make its frame, or has left it: it comes to a prologue or a
// return before it comes to a call, a jump or an epilogue.
INLINE int lacks_frame(struct walk* walk) {
  enum { SEARCHED = 12 };
  const __u32* code = (const __u32*)walk->scratch;
  bpf_probe_read_user(walk->scratch, SEARCHED * sizeof(__u32), walk->registers.pc);
#pragma nounroll
  for (long index = 0; index < SEARCHED; ++index) {
    const __u32 word = code[index];
    if (A64_STORES_RECORD(word) || word == A64_SET_FP || A64_IS_RETURN(word)) return 1;
    if (A64_LOADS_RECORD(word) || A64_IS_CALL(word) || A64_IS_REGISTER_CALL(word) ||
        A64_IS_JUMP(word))
      return 0;
  }
  return 0;
}

// Generated code is taken to keep a frame pointer, unless it is about to make its frame or to
// return.
INLINE enum outcome leave_generated_frame(struct walk* walk) {
  if (!walk->was_interrupted || walk->stash_distance) return follow_frame_pointer(walk);
  const __u32 word = user_u32(walk->registers.pc);
  if (word == A64_SET_FP) return return_by_link(walk, 16);
  if (word == A64_PUSH_RECORD || word == A64_RETURN) return return_by_link(walk, 0);
  return follow_frame_pointer(walk);
}

INLINE enum outcome guess_caller(struct walk* walk, const struct region* region) {
  add_frame(walk, GUESSED_CALLER, 0, 0);
  return leave_generated_frame(walk);
}
