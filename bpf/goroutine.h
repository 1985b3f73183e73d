// A Go thread has two stacks: its goroutine's, and the system stack, on which the runtime and C
// code run. A call to C leaves the goroutine's place in g.sched. A call back to Go leaves the
// system stack's place in g0.sched, and goes on below the goroutine's old frames. Each of those
// saves the place that it overwrites in its own frame, so a walk takes turns between the two
// stacks.
#pragma once

#include "go_frames.h"

// Offsets in Go's structs g and m, which have held since 1.16.
enum { GO_STACK = 0, GO_THREAD = 48, GO_SAVED_SP_AND_PC = 56, GO_SYSTEM_GOROUTINE = 0 };

// In the cursor, after the words of the labels' walker: where each stack goes on. They are 0 until
// the walk has passed a callback.
enum { NEXT_SYSTEM_SP = 3, NEXT_GOROUTINE_SP };

INLINE __u64 find_go_thread(const struct walk* walk) {
  return user_u64(find_running_goroutine(walk) + GO_THREAD);
}

// The goroutine that this thread works for, even while it is on the system stack.
INLINE __u64 find_goroutine(const struct walk* walk) {
  return user_u64(find_go_thread(walk) + FACTS(walk, go)->thread_current_at);
}

// runtime.cgocallback has a frame of the same size on each stack.
INLINE void pass_callback(struct walk* walk, const struct rule* rule, int is_on_goroutine) {
  __u64* cursor = walk->cursor;
  __u64* sp = &walk->registers.general[SP];
  const __u64 system_sp =
      cursor[NEXT_SYSTEM_SP]
          ?: user_u64(user_u64(find_go_thread(walk) + GO_SYSTEM_GOROUTINE) + GO_SAVED_SP_AND_PC);
  if (is_on_goroutine) {
    cursor[NEXT_GOROUTINE_SP] = *sp + rule->offset;
    *sp = system_sp;
  }
  if (*sp == system_sp) cursor[NEXT_SYSTEM_SP] = user_u64(system_sp + CALLBACK_SYSTEM_SP_AT);
}

// OUTCOMES stands for a frame whose caller is now just above the stack pointer, as usual.
INLINE enum outcome switch_go_stacks(struct walk* walk, const struct rule* rule) {
  if (!walk->process.is_go || walk->stash_distance) return UNREADABLE_RUNTIME;
  const __u64 goroutine = find_goroutine(walk);
  __u64* pair = walk->scratch;
  bpf_probe_read_user(pair, 2 * sizeof(__u64), goroutine + GO_STACK);
  const int is_on_goroutine = walk->registers.general[SP] - pair[0] <= pair[1] - pair[0];
  if (rule->kind == RULE_GO_CALLBACK) {
    pass_callback(walk, rule, is_on_goroutine);
    return OUTCOMES;
  }
  if (is_on_goroutine) return OUTCOMES;
  const __u64 sp = walk->cursor[NEXT_GOROUTINE_SP];
  if (sp) {
    pair[0] = sp;
    pair[1] = user_u64(sp + CALLBACK_PC_AT);
  } else {
    bpf_probe_read_user(pair, 2 * sizeof(__u64), goroutine + GO_SAVED_SP_AND_PC);
    load_goroutine_link(walk, goroutine);
  }
  walk->registers.general[SP] = pair[0];
  walk->registers.pc = pair[1];
  walk->was_interrupted = 1;
  return pair[0] ? UNDER_WAY : COMPLETE;
}
