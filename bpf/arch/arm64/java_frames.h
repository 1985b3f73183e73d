// HotSpot's frames on arm64. A compiled one has the frame pointer and the return address at its
// top, as on x86-64.
#pragma once

#include "guessed_frames.h"
#include "java_code.h"

// In an interpreted frame, from its frame pointer.
enum { LOCALS = -64, BYTECODE = -72 };

enum { BYTECODE_REGISTER = X22 };

INLINE __u64 find_interpreters_callers_sp(const struct walk* walk) {
  return stack_u64(walk, walk->registers.general[FP] + CALLERS_SP);
}

// Compiled code pushes two words below its frame around a call into the VM's C++.
INLINE __u64 measure_pushed_for_call(const struct walk* walk) {
  enum { DROP = 0x910043ff, POP = 0xa8c133e8 };  // add sp, sp, #16; ldp x8, x12, [sp], #16
  const __u32 word = user_u32(walk->registers.pc);
  return is_zero((__u64)(word ^ DROP) * (word ^ POP)) << 4;
}

// A small frame is made by `sub sp; stp` and left by `ldp; add sp`. A large one pushes its record
// first, and pops it last. OUTCOMES stands for a frame that is whole.
INLINE enum outcome leave_partial_frame(struct walk* walk, int is_entering, __u64 frame_bytes) {
  const __u64* general = walk->registers.general;
  const __u32 word = user_u32(walk->registers.pc);
  if (word == A64_POP_RECORD) return return_to(walk, general[SP] + 16, general[SP] + 8);
  if (!is_entering) {
    const int frees_frame = word == (0x910003ff | frame_bytes << 10);
    if (!lacks_frame(walk)) return OUTCOMES;
    return return_by_link(walk, frees_frame ? frame_bytes : 0);
  }
  if (A64_STORES_RECORD(word) && word != A64_PUSH_RECORD) return return_by_link(walk, frame_bytes);
  if (!strip_signature(stack_u64(walk, general[SP] + frame_bytes - 8) ^ general[LR]))
    return OUTCOMES;
  return return_by_link(walk, user_u32(walk->registers.pc - 4) == A64_PUSH_RECORD ? 16 : 0);
}

// A stub has a frame pointer or no frame at all. One that has made a call has a frame, and a link
// register that points into itself.
INLINE enum outcome leave_running_stub(struct walk* walk, const struct java_code_heap* heap,
                                       __u64 blob) {
  const __u64 link = strip_signature(walk->registers.general[LR]);
  const __u64 pc = walk->registers.pc;
  if (has_linked_record(walk)) return follow_frame_pointer(walk);
  if (link - heap->start < heap->bytes && find_blob(FACTS(walk, java), heap, link) == blob)
    return follow_frame_pointer(walk);
  return return_by_link(walk, user_u32(pc) == A64_SET_FP ? 16 : 0);
}

// It starts with: ldr x8, [x28, #the entry's offset in the thread]; mov sp, x8
INLINE int is_return_barrier(const struct walk* walk) {
  return (user_u64(walk->registers.pc) & 0xffffffffffc003ff) == 0x9100011ff9400388;
}

INLINE __u64 find_continuation_entry(const struct walk* walk) {
  return user_u64(walk->registers.general[X28] + (user_u32(walk->registers.pc) >> 10 & 0xfff) * 8);
}
