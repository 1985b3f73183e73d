#include "native.h"

// After on-stack replacement (OSR), the new code's frame lies below the old method's, and starts
// with a copy of the caller's frame pointer. It returns to the old method's patchpoint, which
// passes a counter near the bottom of its frame: lea rdi, [rbp - distance]; mov esi, offset; call.
INLINE void leave_osr_frame(struct walk* walk) {
  enum { SEARCHED_WORDS = 12, REQUEST_BYTES = 17 };
  const __u8* code = (const __u8*)walk->scratch;
  bpf_probe_read_user(walk->scratch, REQUEST_BYTES, walk->registers.pc - REQUEST_BYTES);
  if ((code[7] << 8 | code[12]) != 0xbee8) return;
  const __s64 distance = code[5] == 0x7d ? -(__s8)code[6] : -(__s16)(code[3] | code[4] << 8);
  const __u64 start = walk->registers.general[SP] + (distance & -8);
  const __u64 bp = walk->registers.general[FP];
  read_stack(walk, walk->scratch, SEARCHED_WORDS * sizeof(__u64), start);
  const __u64 found = start + find_word(walk->scratch, SEARCHED_WORDS, bp, 1) * sizeof(__u64);
  if (found - walk->registers.general[SP] < bp - walk->registers.general[SP] &&
      stack_u64(walk, found) == bp)
    return_to(walk, found + 16, found + 8);
}

// Managed code has no rules, and keeps a frame pointer. A frame is its address, and the code there,
// which tells it from later code at that address.
INLINE enum outcome step_managed(struct walk* walk, const struct region* region) {
  enum { PUSH_BP = 0x55, RETURN = 0xc3 };
  if (region->rules) return follow_frame_pointer(walk);
  const __u64 address = running_address(walk);
  const __u64 code = user_u64(address);
  --walk->trace.header.length;
  *add_frame(walk, COMPILED_FRAME, address, 1) = code;
  const __u64 sp = walk->registers.general[SP];
  if (walk->was_interrupted && ((__u8)code == PUSH_BP || (__u8)code == RETURN))
    return return_to(walk, sp + 8, sp);
  if (follow_frame_pointer(walk) != UNDER_WAY) return NO_RULE;
  leave_osr_frame(walk);
  return UNDER_WAY;
}

INLINE enum outcome step(struct walk* walk) { return step_by_rules(walk, step_managed); }

SEC("perf_event") int walk_dotnet(void* context) {
  return walk_stack(context, step, FRAMES_IN_A_CALL);
}
