// Unwinds HotSpot's frames, which have no CFI.
//
// An address outside the code cache is native code, and is left to its rules. The interpreter keeps
// a frame pointer, with the method and the bytecode pointer at fixed offsets from it. Compiled code
// keeps none, but the header of its CodeBlob has the size of its frame.
//
// Only the innermost frame can be half built or half torn down, so only there are the instructions
// at the PC matched against prologues and epilogues.

#include "java_code.h"
#include "java_stack_chunks.h"

INLINE enum outcome step_interpreted(struct walk* walk) {
  __u64* general = walk->registers.general;
  const __u64 bp = general[FP];
  const __u64 callers_sp = bp == general[SP] ? general[R13] : stack_u64(walk, bp + CALLERS_SP);
  if (general[SP] <= bp + BYTECODE) {  // Or else it is still being built.
    __u64* words = add_frame(walk, COMPILED_FRAME, 0, 2);
    words[0] = stack_u64(walk, bp + METHOD);
    words[1] = walk->was_interrupted ? general[R13] : stack_u64(walk, bp + BYTECODE);
  }
  const enum outcome outcome = follow_frame_pointer(walk);
  general[SP] = callers_sp;
  return outcome;
}

// How many bytes lie between the stack pointer and the return address in a method that is being
// entered or left, by the instructions there; or -1 if its frame is whole.
INLINE long measure_partial_frame(struct walk* walk, int is_entering) {
  const __u8* code = (const __u8*)walk->scratch + 1;
  bpf_probe_read_user(walk->scratch, 16, walk->registers.pc - 1);
  const __u32 start = code[0] | code[1] << 8 | code[2] << 16;
  if (is_entering) {
    const int has_made_room =
        code[-1] != 0x55 && (start == 0x6c8948 || start == 0xac8948 || start == 0x7f8141 ||
                             code[0] == 0x74 || code[0] == 0xe8);
    if (has_made_room || (start & 0xffff) == 0x850f)
      return -1;                      // It saves rbp, or is at its entry barrier.
    return code[-1] == 0x55 ? 8 : 0;  // push rbp
  }
  if (code[0] == 0x5d) return 8;  // pop rbp
  // ret, and the polls for a safepoint before it
  const int is_leaving =
      code[0] == 0xc3 || (start == 0x028541 && code[3] == 0xc3) ||
      ((start & 0xffff) == 0x870f && code[6] == 0xc3) || (start == 0x978b4d && code[10] == 0xc3) ||
      (start == 0x673b49 && code[10] == 0xc3) || (start == 0xa73b49 && code[13] == 0xc3);
  return is_leaving ? 0 : -1;
}

// Whether the instruction that ends at `after` calls a routine that starts shortly before
// `address`.
INLINE int calls_routine(struct walk* walk, __u64 after, __u64 address) {
  enum { LONGEST_ROUTINE = 1 << 15 };
  struct __attribute__((packed)) {
    __u64 far_target;  // mov r10, target
    __u8 far_call[3];  // call r10
  }* code = (void*)walk->scratch;
  bpf_probe_read_user(code, sizeof *code, after - sizeof *code);
  const __u64 near_target = after + (__s32)user_u32(after - sizeof(__s32));
  const int is_far = (user_u32(after - 4) >> 8) == 0xd2ff41;
  const int is_near = ((const __u8*)code)[sizeof *code - 5] == 0xe8;
  return (is_far || is_near) &&
         address - (is_far ? code->far_target : near_target) < LONGEST_ROUTINE;
}

// A stub has a frame pointer or no frame at all, but the busiest put rbp to other uses once they
// have saved it. Their return address is then known by the call before it.
INLINE enum outcome leave_running_stub(struct walk* walk, const struct java_facts* at) {
  enum { SEARCHED_WORDS = 160 };
  __u64* general = walk->registers.general;
  const __u64 pc = walk->registers.pc;
  const __u64 sp = general[SP];
  if (general[FP] - sp < SEARCHED_WORDS * sizeof(__u64) &&
      calls_routine(walk, stack_u64(walk, general[FP] + 8), pc))
    return follow_frame_pointer(walk);
  if (find_heap(at, stack_u64(walk, sp))) return return_to(walk, sp + 8, sp);
#pragma nounroll
  for (long index = 1; index < SEARCHED_WORDS; ++index) {
    const __u64 place = general[SP] + index * sizeof(__u64);
    if (place == general[FP] + 8 && index > 1) break;
    if (!calls_routine(walk, stack_u64(walk, place), walk->registers.pc)) continue;
    general[FP] = stack_u64(walk, place - 8);
    return return_to(walk, place + 8, place);
  }
  return follow_frame_pointer(walk);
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
  const __u64 sp = general[SP];
  if (frame_bytes <= 0)
    return may_be_partial ? leave_running_stub(walk, at) : follow_frame_pointer(walk);
  if (may_be_partial) {
    const __u64 code = at->blob_code_is_offset ? blob + user_u32(blob + at->blob_code)
                                               : user_u64(blob + at->blob_code);
    const long bytes = measure_partial_frame(
        walk, (__s64)(address - code) < (__s16)user_u32(blob + at->blob_frame_complete));
    if (bytes > 0) general[FP] = stack_u64(walk, sp - 8 + bytes);
    if (bytes >= 0) return return_to(walk, sp + bytes + 8, sp + bytes);
  }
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
