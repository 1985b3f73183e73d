#include "native.h"
#include "ruby.h"

// YJIT's code has no rules. All of it shares the one small frame that the interpreter has called.
INLINE enum outcome step_generated(struct walk* walk, const struct region* region) {
  enum { SEARCHED_WORDS = 16, SAVED_REGISTERS = 3 };
  const struct ruby_facts* at = FACTS(walk, ruby);
  const __u64 start = walk->registers.general[SP] + SAVED_REGISTERS * sizeof(__u64);
  if (region->rules) return follow_frame_pointer(walk);
  if (HAS_LINK_REGISTER) {  // There that frame always has a frame pointer.
    --walk->trace.header.length;
    return follow_frame_pointer(walk);
  }
  read_stack(walk, walk->scratch, SEARCHED_WORDS * sizeof(__u64), start);
  const __u64 index = find_word(walk->scratch, SEARCHED_WORDS, at->code_start, at->code_bytes);
  if (index == SEARCHED_WORDS) return follow_frame_pointer(walk);
  const __u64 found = start + index * sizeof(__u64);
  --walk->trace.header.length;
  if (walk->registers.general[FP] == found - 8)
    walk->registers.general[FP] = stack_u64(walk, found - 8);
  return return_to(walk, found + 8, found);
}

INLINE enum outcome step(struct walk* walk) { return step_by_rules(walk, step_generated); }

SEC("perf_event") int walk_ruby_jit(void* context) {
  return walk_stack(context, step, FRAMES_IN_A_CALL);
}
