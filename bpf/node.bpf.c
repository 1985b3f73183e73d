#include "node.h"

#include "native.h"

INLINE int is_generated(const struct walk* walk, __u64 address) {
  __u32 index = walk->process.regions;
  const struct region* region =
      search(&regions, &index, address >> MEMORY_PAGE_BITS, REGION_LEVELS);
  return region && index && !(address >> USER_ADDRESS_BITS) && !region->rules;
}

INLINE void add_other_frame(struct walk* walk, __u64 address, __u64 marker) {
  __u64* words = add_frame(walk, COMPILED_FRAME, address, NODE_OTHER_FRAME_WORDS);
  words[0] = marker;
  words[1] = user_u64(address - sizeof(__u64));
}

// V8's code has no rules, and always keeps a frame pointer.
INLINE enum outcome step_generated(struct walk* walk, const struct region* region) {
  enum { CONTEXT_OR_KIND = -8, FUNCTION = -16, BYTECODE = -32, BYTECODE_OFFSET = -40, TAG = 1 };
  const struct node_facts* at = FACTS(walk, node);
  const __u64 bp = walk->registers.general[FP];
  const __u64 address = running_address(walk);
  // A builtin that has no frame yet, or none any more, returns to the top of the stack.
  const __u64 sp = walk->registers.general[SP];
  if (walk->was_interrupted && region->rules && is_generated(walk, stack_u64(walk, sp)))
    return return_to(walk, sp + 8, sp);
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

SEC("perf_event") int walk_node(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  enum outcome outcome = walk->trace.header.length ? UNDER_WAY : leave_frameless_code(walk);
  if (outcome == UNDER_WAY) outcome = walk_frames(walk, step, FRAMES_IN_A_CALL * 7 / 10);
  return go_on(context, walk, outcome);
}
