// V8's code where it has no frame, on x86-64.
#pragma once

#include "node_code.h"

// A builtin that has no frame yet, or none any more, returns to the top of the stack.
INLINE int is_frameless_builtin(const struct walk* walk) {
  return is_generated(walk, stack_u64(walk, walk->registers.general[SP]));
}

INLINE enum outcome leave_frameless_builtin(struct walk* walk) {
  const __u64 sp = walk->registers.general[SP];
  return return_to(walk, sp + 8, sp);
}

// Code that is being entered or left has no frame, and nor has a table of jumps, through which
// WebAssembly's calls go. The frame pointer is then the caller's.
INLINE enum outcome leave_frameless_code(struct walk* walk) {
  enum { PUSH_BP = 0x55, RETURN = 0xc3, JUMP = 0xe9, BEFORE = 8 };
  const __u64 pc = walk->registers.pc;
  const __u8* code = (const __u8*)walk->scratch + BEFORE;
  if (!is_generated(walk, pc)) return UNDER_WAY;
  bpf_probe_read_user(walk->scratch, BEFORE, pc - BEFORE);
  bpf_probe_read_user(walk->scratch + 1, 2 * BEFORE, pc);
  const int has_pushed = code[-1] == PUSH_BP && code[0] == 0x48 && (code[1] | 2) == 0x8b;
  const int is_in_table = code[0] == JUMP && (code[-5] == JUMP || code[5] == JUMP ||
                                              code[-8] == JUMP || code[8] == JUMP);
  if (!has_pushed && !is_in_table && code[0] != PUSH_BP &&
      (code[0] | 1) != RETURN)  // With a count, or without.
    return UNDER_WAY;
  const __u64 return_at = walk->registers.general[SP] + 8 * has_pushed;
  add_other_frame(walk, pc, 0);
  return return_to(walk, return_at + 8, return_at);
}
