// V8's code where it has no frame, on arm64. The frame pointer is then the caller's.
#pragma once

#include "guessed_frames.h"
#include "node_code.h"

// A builtin that has no frame yet, or none any more, returns by the link register.
INLINE int is_frameless_builtin(const struct walk* walk) {
  return is_generated(walk, strip_signature(walk->registers.general[LR])) &&
         !has_linked_record(walk);
}

INLINE enum outcome leave_frameless_builtin(struct walk* walk) { return return_by_link(walk, 0); }

// Code that is being entered or left, and a table of jumps, through which WebAssembly's calls go.
INLINE enum outcome leave_frameless_code(struct walk* walk) {
  const __u64 pc = walk->registers.pc;
  if (!is_generated(walk, pc)) return UNDER_WAY;
  const int is_in_table =
      A64_IS_JUMP(user_u32(pc)) && (A64_IS_JUMP(user_u32(pc - 4)) || A64_IS_JUMP(user_u32(pc + 4)));
  if (has_linked_record(walk) || !(is_in_table || lacks_frame(walk))) return UNDER_WAY;
  add_other_frame(walk, pc, 0);
  return return_by_link(walk, 0);
}
