#include "guessed_frames.h"

INLINE enum outcome step(struct walk* walk) { return step_by_rules(walk, guess_caller); }

SEC("perf_event") int walk_native(void* context) {
  return walk_stack(context, step, FRAMES_IN_A_CALL);
}
