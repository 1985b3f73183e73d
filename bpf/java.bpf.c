// Unwinds HotSpot's frames, which have no CFI.
//
// An address outside the code cache is native code, and is left to its rules. The interpreter keeps
// a frame pointer, with the method and the bytecode pointer at fixed offsets from it. Compiled code
// keeps none, but the header of its CodeBlob has the size of its frame.
//
// Only the innermost frame can be half built or half torn down, so only there are the instructions
// at the PC matched against prologues and epilogues.

#include "java_frames.h"
#include "java_stack_chunks.h"

INLINE enum outcome step_interpreted(struct walk* walk) {
  __u64* general = walk->registers.general;
  const __u64 bp = general[FP];
  const __u64 callers_sp = find_interpreters_callers_sp(walk);
  if (general[SP] <= bp + BYTECODE) {  // Or else it is still being built.
    __u64* words = add_frame(walk, COMPILED_FRAME, 0, 2);
    words[0] = stack_u64(walk, bp + METHOD);
    words[1] = walk->was_interrupted ? general[BYTECODE_REGISTER] : stack_u64(walk, bp + BYTECODE);
  }
  const enum outcome outcome = follow_frame_pointer(walk);
  general[SP] = callers_sp;
  walk->lacks_sp = 0;
  return outcome;
}

INLINE enum outcome step_java(struct walk* walk, int may_be_partial) {
  const struct java_facts* at = FACTS(walk, java);
  __u64* general = walk->registers.general;
  const __u64 address = running_address(walk);
  const struct java_code_heap* heap = find_heap(at, address);
  if (!heap) return may_be_partial ? UNDER_WAY : step_by_rules(walk, follow_frame_pointer_in);
  if (address - at->interpreter_start < at->interpreter_bytes) return step_interpreted(walk);
  if (walk->registers.pc == at->call_stub_return) return follow_frame_pointer(walk);
  const __u64 blob = find_blob(at, heap, address);
  if (!blob) return UNREADABLE_RUNTIME;
  if (!may_be_partial && is_return_barrier(walk)) return PARKED_CALLERS;
  const __s64 frame_bytes = add_compiled_frame(walk, address, blob);
  if (frame_bytes <= 0)
    return may_be_partial ? leave_running_stub(walk, heap, blob) : follow_frame_pointer(walk);
  if (may_be_partial) {
    const __u64 code = at->blob_code_is_offset ? blob + user_u32(blob + at->blob_code)
                                               : user_u64(blob + at->blob_code);
    const int is_entering =
        (__s64)(address - code) < (__s16)user_u32(blob + at->blob_frame_complete);
    const enum outcome outcome = leave_partial_frame(walk, is_entering, frame_bytes);
    if (outcome != OUTCOMES) return outcome;
  }
  const __u64 sp = general[SP] + measure_pushed_for_call(walk);
  general[FP] = stack_u64(walk, sp + frame_bytes - 16);
  return return_to(walk, sp + frame_bytes, sp + frame_bytes - 8);
}

INLINE enum outcome step(struct walk* walk) { return step_java(walk, 0); }

// Only the innermost frame gets the costly look at its instructions.
SEC("perf_event") int walk_java(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  enum outcome outcome = walk->trace.header.length ? UNDER_WAY : step_java(walk, 1);
  if (outcome == UNDER_WAY && !walk->cursor[CHUNK])
    outcome = walk_frames(walk, step, FRAMES_IN_A_CALL / 2);
  if (outcome == PARKED_CALLERS) outcome = find_parked_frames(walk);
  if (outcome == UNDER_WAY) outcome = walk_parked_frames(walk);
  return go_on(context, walk, outcome);
}
