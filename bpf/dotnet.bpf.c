#include "native.h"

// Managed code has no rules, and keeps a frame pointer. A frame is its address, and the code there,
// which tells it from later code at that address.
INLINE enum outcome step_managed(struct walk* walk, const struct region* region) {
  enum { PUSH_BP = 0x55, RETURN = 0xc3 };
  if (region->rules) return follow_frame_pointer(walk);
  const __u64 address = running_address(walk);
  const __u64 code = user_word(address);
  --walk->trace.header.length;
  *add_frame(walk, COMPILED_FRAME, address, 1) = code;
  const __u64 sp = walk->registers.general[RSP];
  if (walk->was_interrupted && ((__u8)code == PUSH_BP || (__u8)code == RETURN))
    return return_to(walk, sp + 8, sp);
  return follow_frame_pointer(walk);
}

INLINE enum outcome step(struct walk* walk) { return step_by_rules(walk, step_managed); }

SECTION("perf_event") int walk_dotnet(void* context) {
  return walk_stack(context, step, FRAMES_IN_A_CALL / 2);
}
