#include "node_frames.h"

// V8's code has no rules, and always keeps a frame pointer.
INLINE enum outcome step_generated(struct walk* walk, const struct region* region) {
  enum { CONTEXT_OR_KIND = -8, FUNCTION = -16, BYTECODE = -32, BYTECODE_OFFSET = -40, TAG = 1 };
  const struct node_facts* at = FACTS(walk, node);
  const __u64 bp = walk->registers.general[FP];
  const __u64 address = running_address(walk);
  const __u64 sp = walk->registers.general[SP];
  if (walk->was_interrupted && region->rules && is_frameless_builtin(walk))
    return leave_frameless_builtin(walk);
  // Of a builtin, the native frame stays if it is the innermost.
  walk->trace.header.length -= 1 - (walk->was_interrupted & (region->rules != 0));
  if (stack_u64(walk, bp + CONTEXT_OR_KIND) & TAG && sp <= bp + FUNCTION) {
    const __u64 shared = user_u64(stack_u64(walk, bp + FUNCTION) - TAG + at->function_shared) - TAG;
    __u64* words = add_frame(walk, COMPILED_FRAME, region->rules ? 0 : address, 4);
    words[0] = shared;
    words[1] = user_u64(shared + at->shared_name) ^ user_u64(shared + at->shared_counts) << 16;
    words[2] = stack_u64(walk, bp + BYTECODE);
    words[3] =
        region->rules ? stack_u64(walk, bp + BYTECODE_OFFSET) : user_u64(address - sizeof(__u64));
  } else if (!region->rules) {
    add_other_frame(walk, address, stack_u64(walk, bp + CONTEXT_OR_KIND) * (sp < bp));
  }
  return follow_frame_pointer(walk);
}

INLINE enum outcome step(struct walk* walk) { return step_by_rules(walk, step_generated); }

SEC("perf_event") int walk_node(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  enum outcome outcome = walk->trace.header.length ? UNDER_WAY : leave_frameless_code(walk);
  if (outcome == UNDER_WAY) outcome = walk_frames(walk, step, FRAMES_IN_A_CALL * 7 / 10);
  return go_on(context, walk, outcome);
}
