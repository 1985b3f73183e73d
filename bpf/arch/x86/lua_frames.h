// LuaJIT's C frames on x86-64.
//
// The hard part is the innermost base, which the interpreter seldom stores. It is in rdx, or in rbp
// during a call to a helper, and a trace keeps it in the global state.
#pragma once

#include "lua_stack.h"

enum { C_FRAME_RESULTS = 8, C_FRAME_COROUTINE = 16, C_FRAME_OUTER = 32, C_FRAME_SAVES = 40 };

enum { GLOBALS_REGISTER = R14 };  // It points to the dispatch table.

INLINE enum outcome leave_c_frame(struct walk* walk, __u64 frame) {
  const int numbers[] = {R14, R15, RBX, RBP};
  read_stack(walk, walk->scratch, 4 * sizeof(__u64), frame + C_FRAME_SAVES);
#pragma unroll
  for (int each = 0; each < 4; ++each) walk->registers.general[numbers[each]] = walk->scratch[each];
  walk->cursor[C_FRAME] = 0;
  return return_to(walk, frame + 80, frame + 72);
}

// Traces, their exits and the interpreter's subroutines run some way below their C frame.
INLINE enum outcome find_c_frame(struct walk* walk, int is_interpreter) {
  enum { FARTHEST = 4096, SUBROUTINE_BYTES = 16 };
  const struct lua_facts* at = FACTS(walk, lua);
  const __u64* general = walk->registers.general;
  __u64* cursor = walk->cursor;
  __u64 coroutine = stack_u64(walk, general[RSP] + C_FRAME_COROUTINE);
  cursor[POSITION] = general[RBX];
  cursor[TOP] = walk->was_interrupted;
  if (cursor[OUTER_C_FRAME] - general[RSP] < FARTHEST &&
      innermost_c_frame(coroutine) != general[RSP]) {
    coroutine = stack_u64(walk, cursor[OUTER_C_FRAME] + C_FRAME_COROUTINE);
    enter_c_frame(walk, cursor[OUTER_C_FRAME], coroutine, C_FRAME_RESULTS, C_FRAME_OUTER);
    return UNDER_WAY;
  }
  const __u64 trace_base = cursor[BASE] ? 0 : user_u64(general[R14] + at->trace_base_at);
  if (trace_base || innermost_c_frame(coroutine) != general[RSP]) {
    coroutine = user_u64(general[R14] + at->trace_base_at - sizeof(__u64));
    const __u64 distance = innermost_c_frame(coroutine) - general[RSP];
    if (is_interpreter && walk->was_interrupted) {
      // It is being made or left, and no coroutine knows of it.
      if (distance > (trace_base ? FARTHEST : SUBROUTINE_BYTES))
        return leave_c_frame(walk, general[RSP]);
    } else if (distance > FARTHEST || !(is_interpreter || trace_base)) {
      return is_interpreter ? UNREADABLE_RUNTIME : NO_RULE;
    }
  }
  enter_c_frame(walk, innermost_c_frame(coroutine), coroutine, C_FRAME_RESULTS, C_FRAME_OUTER);
  if (trace_base) {
    cursor[BASE] = trace_base;
    cursor[TOP] = IS_TRACE;
    cursor[POSITION] = is_interpreter ? stack_u64(walk, general[RSP]) - 1 : running_address(walk);
    return UNDER_WAY;
  }
  const __u64 kept = choose(is_on_lua_stack(general[RBP], coroutine), general[RBP],
                            user_u64(coroutine + COROUTINE_BASE));
  cursor[BASE] =
      choose(walk->was_interrupted & is_on_lua_stack(general[RDX], coroutine), general[RDX], kept);
  return UNDER_WAY;
}

// An interrupted interpreter needs no more than that.
INLINE enum outcome start_in_interpreter(struct walk* walk) { return UNDER_WAY; }
