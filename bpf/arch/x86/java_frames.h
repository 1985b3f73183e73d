// HotSpot's frames on x86-64.
#pragma once

#include "java_code.h"

// In an interpreted frame, from its frame pointer.
enum { LOCALS = -56, BYTECODE = -64 };

enum { BYTECODE_REGISTER = R13 };

INLINE __u64 find_interpreters_callers_sp(const struct walk* walk) {
  const __u64* general = walk->registers.general;
  return general[FP] == general[SP] ? general[R13] : stack_u64(walk, general[FP] + CALLERS_SP);
}

INLINE __u64 measure_pushed_for_call(const struct walk* walk) { return 0; }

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
INLINE enum outcome leave_running_stub(struct walk* walk, const struct java_code_heap* heap,
                                       __u64 blob) {
  enum { SEARCHED_WORDS = 160 };
  const struct java_facts* at = FACTS(walk, java);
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

// OUTCOMES stands for a frame that is whole.
INLINE enum outcome leave_partial_frame(struct walk* walk, int is_entering, __u64 frame_bytes) {
  const __u64 sp = walk->registers.general[SP];
  const long bytes = measure_partial_frame(walk, is_entering);
  if (bytes > 0) walk->registers.general[FP] = stack_u64(walk, sp - 8 + bytes);
  return bytes >= 0 ? return_to(walk, sp + bytes + 8, sp + bytes) : OUTCOMES;
}

// It starts with: mov rsp, [r15 + the entry's offset in the thread]
INLINE int is_return_barrier(const struct walk* walk) {
  return (user_u32(walk->registers.pc) & 0xffffff) == 0xa78b49;
}

INLINE __u64 find_continuation_entry(const struct walk* walk) {
  return user_u64(walk->registers.general[R15] + user_u32(walk->registers.pc + 3));
}
