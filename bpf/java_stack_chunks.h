// A virtual thread that yields leaves its frames in the heap, in a list of stack chunks, and gets
// only the innermost back when it resumes. The last of those returns to a stub, the return barrier,
// which fetches more. So at the barrier a walk goes through the chunks, and then on from the
// continuation's entry: the frame with which the carrier thread runs the virtual one.
//
// A chunk's frames are as they were on the stack, but an interpreted one's pointers into the stack
// have become counts of words, so that the collector can move it.
#pragma once

#include "java_frames.h"

// In the cursor. CHUNK is 0 while the walk is on the stack.
enum { CHUNK, CHUNK_END, CONTINUATION_ENTRY, LINK };

// Each of these takes the address of the variable that has the field's offset.
INLINE __u64 count_field(__u64 object, __u64 offset) {
  return user_u32(object + user_u32(offset)) * sizeof(__u64);
}

INLINE __u64 object_field(const struct java_continuations* at, __u64 object, __u64 offset) {
  const __u64 place = object + user_u32(offset);
  if (!user_u8(at->are_oops_compressed)) return user_u64(place);
  const __u64 compressed = user_u32(place);
  return compressed ? user_u64(at->oop_base) + (compressed << user_u32(at->oop_shift) % 8) : 0;
}

// `above` is where a frame's words start. Its address and its frame pointer are just below.
INLINE void enter_parked_frame(struct walk* walk, __u64 above, __u64 sp) {
  walk->cursor[LINK] = above - 16;
  walk->registers.pc = user_u64(above - 8);
  walk->registers.general[SP] = sp;
}

INLINE enum outcome enter_chunk(struct walk* walk, __u64 chunk) {
  const struct java_continuations* at = &FACTS(walk, java)->continuations;
  walk->cursor[CHUNK] = chunk;
  if (!chunk) {
    walk->registers.pc = user_u64(at->entry_return);
    walk->registers.general[SP] = walk->cursor[CONTINUATION_ENTRY];
    return UNDER_WAY;
  }
  const __u64 start = chunk + user_u32(at->chunk_stack);
  const __u64 size = count_field(chunk, at->chunk_size);
  const __u64 sp = start + count_field(chunk, at->chunk_sp);
  walk->cursor[CHUNK_END] =
      start + (at->chunk_bottom ? count_field(chunk, at->chunk_bottom)
                                : size - count_field(chunk, at->chunk_argsize));
  enter_parked_frame(walk, sp, sp);
  return size ? UNDER_WAY : PARKED_CALLERS;
}

INLINE enum outcome find_parked_frames(struct walk* walk) {
  enum { ENTRY_CONTINUATION = 16 };  // From Java 21.
  const struct java_continuations* at = &FACTS(walk, java)->continuations;
  const __u64 entry = find_continuation_entry(walk);
  // By the time that a copy of the stack is walked, the heap has moved on.
  const int is_copy = walk->stack_start != 0;
  if (is_copy || !at->tail || !is_frame(walk, entry)) return PARKED_CALLERS;
  walk->cursor[CONTINUATION_ENTRY] = entry;
  const __u64 tail = object_field(at, stack_u64(walk, entry + ENTRY_CONTINUATION), at->tail);
  return tail ? enter_chunk(walk, tail) : PARKED_CALLERS;
}

INLINE enum outcome step_parked(struct walk* walk) {
  const struct java_facts* at = FACTS(walk, java);
  const __u64 address = walk->registers.pc - 1;
  const __u64 end = walk->cursor[CHUNK_END];
  if (address - at->interpreter_start < at->interpreter_bytes) {
    const __u64 bp = walk->cursor[LINK] + user_u64(walk->cursor[LINK]) * 8;
    __u64* words = add_frame(walk, COMPILED_FRAME, 0, 2);
    words[0] = user_u64(bp + METHOD);
    words[1] = user_u64(bp + BYTECODE);
    const int is_last = bp + user_u64(bp + LOCALS) * 8 + 8 >= end;
    enter_parked_frame(walk, bp + 16, is_last ? end : bp + user_u64(bp + CALLERS_SP) * 8);
    return words[0] ? UNDER_WAY : PARKED_CALLERS;
  }
  const struct java_code_heap* heap = find_heap(at, address);
  const __u64 blob = heap ? find_blob(at, heap, address) : 0;
  if (!blob) return PARKED_CALLERS;
  const __u64 sp = walk->registers.general[SP] + add_compiled_frame(walk, address, blob);
  enter_parked_frame(walk, sp, sp);
  return UNDER_WAY;
}

// It does nothing while the walk is on the stack.
INLINE enum outcome walk_parked_frames(struct walk* walk) {
  const struct java_continuations* at = &FACTS(walk, java)->continuations;
  if (!walk->cursor[CHUNK]) return UNDER_WAY;
#pragma nounroll
  for (long frame = 0; frame < FRAMES_IN_A_CALL / 2; ++frame) {
    if (walk->registers.general[SP] + 16 >= walk->cursor[CHUNK_END])
      return enter_chunk(walk, object_field(at, walk->cursor[CHUNK], at->chunk_parent));
    const enum outcome outcome = has_room(walk) ? step_parked(walk) : TOO_DEEP;
    if (outcome != UNDER_WAY) return outcome;
  }
  return UNDER_WAY;
}
