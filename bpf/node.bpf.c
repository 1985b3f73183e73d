#include "node.h"

#include "native.h"

INLINE int is_generated(const struct walk* walk, __u64 address) {
  __u32 index = walk->process.regions;
  const struct region* region =
      search(&regions, &index, address >> MEMORY_PAGE_BITS, REGION_LEVELS);
  return region && index && !(address >> USER_ADDRESS_BITS) && !region->rules;
}

// V8's code has no rules, and always keeps a frame pointer.
INLINE enum outcome step_generated(struct walk* walk, const struct region* region) {
  enum { CONTEXT_OR_KIND = -8, FUNCTION = -16, BYTECODE = -32, BYTECODE_OFFSET = -40, TAG = 1 };
  const struct node_facts* at = FACTS(walk, node);
  const __u64 bp = walk->registers.general[RBP];
  const __u64 address = running_address(walk);
  // A builtin that has no frame yet, or none any more, returns to the top of the stack.
  const __u64 sp = walk->registers.general[RSP];
  if (walk->was_interrupted && region->rules && is_generated(walk, stack_word(walk, sp)))
    return return_to(walk, sp + 8, sp);
  // Of a builtin, the native frame stays if it is the innermost.
  walk->trace.header.length -= 1 - (walk->was_interrupted & (region->rules != 0));
  if (stack_word(walk, bp + CONTEXT_OR_KIND) & TAG && sp <= bp + FUNCTION) {
    const __u64 shared =
        user_word(stack_word(walk, bp + FUNCTION) - TAG + at->function_shared) - TAG;
    __u64* words = add_frame(walk, COMPILED_FRAME, region->rules ? 0 : address, 4);
    words[0] = shared;
    words[1] = user_word(shared + at->shared_name) ^ user_word(shared + at->shared_counts) << 16;
    words[2] = stack_word(walk, bp + BYTECODE);
    words[3] =
        region->rules ? stack_word(walk, bp + BYTECODE_OFFSET) : user_word(address - sizeof(__u64));
  }
  return follow_frame_pointer(walk);
}

INLINE enum outcome step(struct walk* walk) { return step_by_rules(walk, step_generated); }

SECTION("perf_event") int walk_node(void* context) {
  return walk_stack(context, step, FRAMES_IN_A_CALL / 2);
}
