// LuaJIT's C frames on arm64.
//
// The interpreter and its traces leave the frame pointer alone, so that always gives the C frame.
// The innermost base is in x19 and the position in x21, and a trace keeps its base in the global
// state.
#pragma once

#include "guessed_frames.h"
#include "lua_stack.h"

enum {
  C_FRAME_OUTER = 0,
  C_FRAME_COROUTINE = 16,
  C_FRAME_RESULTS = 40,
  C_FRAME_SAVES = 112,  // x28 down to x19.
  C_FRAME_RECORD = 192,
  C_FRAME_BYTES = 208
};

enum { GLOBALS_REGISTER = X22 };  // No rule restores it, so find_c_frame does.

INLINE enum outcome leave_c_frame(struct walk* walk, __u64 frame) {
  __u64* general = walk->registers.general;
  read_stack(walk, walk->scratch, C_FRAME_BYTES - C_FRAME_SAVES, frame + C_FRAME_SAVES);
#pragma unroll
  for (int number = X19; number <= X28; ++number) general[number] = walk->scratch[X28 - number];
  general[FP] = walk->scratch[(C_FRAME_RECORD - C_FRAME_SAVES) / sizeof(__u64)];
  walk->cursor[C_FRAME] = 0;
  return return_to(walk, frame + C_FRAME_BYTES, frame + C_FRAME_RECORD + 8);
}

INLINE enum outcome find_c_frame(struct walk* walk, int is_interpreter) {
  __u64* general = walk->registers.general;
  __u64* cursor = walk->cursor;
  const __u64 frame = general[FP] - C_FRAME_RECORD;
  const __u64 coroutine = stack_u64(walk, frame + C_FRAME_COROUTINE);
  cursor[POSITION] = general[X21];
  cursor[TOP] = walk->was_interrupted;
  if (frame == cursor[OUTER_C_FRAME]) {
    enter_c_frame(walk, frame, coroutine, C_FRAME_RESULTS, C_FRAME_OUTER);
    return UNDER_WAY;
  }
  if (innermost_c_frame(coroutine) != frame) {
    if (!is_interpreter) return NO_RULE;
    // It is being made or left, and no coroutine knows of it.
    return walk->was_interrupted ? leave_c_frame(walk, frame) : UNREADABLE_RUNTIME;
  }
  const __u64 globals = user_u64(coroutine + COROUTINE_GLOBALS);
  const __u64 trace_base =
      is_zero(cursor[BASE]) * user_u64(globals + FACTS(walk, lua)->trace_base_at);
  if (!is_interpreter && !trace_base) return NO_RULE;
  const __u64 is_empty = enter_c_frame(walk, frame, coroutine, C_FRAME_RESULTS, C_FRAME_OUTER);
  if (trace_base) {
    general[GLOBALS_REGISTER] = globals;
    cursor[BASE] = trace_base;
    cursor[TOP] = IS_TRACE;
    cursor[POSITION] = is_interpreter ? general[LR] - 1 : running_address(walk);
    return UNDER_WAY;
  }
  cursor[BASE] = choose(~is_empty & is_on_lua_stack(general[X19], coroutine), general[X19],
                        user_u64(coroutine + COROUTINE_BASE));
  return UNDER_WAY;
}

enum { RECENT_WORDS = 14 };

// A call moves x19 before it links the new frame, and a return moves it along with the results.
// Each first takes a copy, which leads to the caller's frame. `code` ends with the last
// instruction.
INLINE void mend_moving_base(struct walk* walk, const __u32* code) {
  enum {
    STARTS_CALL = 0xaa1303f1,    // mov x17, x19
    ENDS_CALL = 0xf81f8275,      // stur x21, [x19, #-8]
    STARTS_RETURN = 0xd1004262,  // sub x2, x19, #16
    ENDS_RETURN = 0xaa0303f3,    // mov x19, x3
  };
  const __u64* general = walk->registers.general;
#pragma nounroll
  for (long index = RECENT_WORDS - 1; index >= 0; --index) {
    const __u32 word = code[index];
    if (word == STARTS_CALL) {
      walk->cursor[BASE] = general[X17];
      return;
    }
    if (word == STARTS_RETURN && general[X21] % 4 == 0) {
      walk->cursor[BASE] = general[THIRD_ARGUMENT] + 16 - measure_caller(general[X21]);
      return;
    }
    if (word == ENDS_CALL || word == ENDS_RETURN || A64_IS_JUMP(word) || A64_IS_CALL(word) ||
        A64_IS_REGISTER_JUMP(word))
      return;
  }
}

// An interrupted interpreter may be between two frames, of either kind.
INLINE enum outcome start_in_interpreter(struct walk* walk) {
  enum {
    MAKES_FRAME = 0xd10003ff | C_FRAME_BYTES << 10,  // sub sp, sp, #...
    SETS_FP = A64_SET_FP | C_FRAME_RECORD << 10,
    FREES_FRAME = 0x910003ff | C_FRAME_BYTES << 10,
  };
  const __u32 runs_c = ~1U;
  const __u64* general = walk->registers.general;
  __u64* cursor = walk->cursor;
  if (!walk->was_interrupted || cursor[C_FRAME] || !is_in_interpreter(walk)) return UNDER_WAY;
  __u32* code = (__u32*)&walk->scratch[32];  // Beyond what leave_c_frame uses.
  bpf_probe_read_user(code, (RECENT_WORDS + 1) * sizeof(__u32),
                      walk->registers.pc - RECENT_WORDS * sizeof(__u32));
  const __u32 word = code[RECENT_WORDS];
  if (word == MAKES_FRAME || code[RECENT_WORDS - 1] == FREES_FRAME) return return_by_link(walk, 0);
  if (code[RECENT_WORDS - 1] == MAKES_FRAME || word == SETS_FP || word == FREES_FRAME)
    return return_by_link(walk, C_FRAME_BYTES);
  const enum outcome outcome = find_c_frame(walk, 1);
  if (!cursor[C_FRAME] || cursor[TOP] == IS_TRACE) return outcome;
  const __u64 coroutine = stack_u64(walk, cursor[C_FRAME] + C_FRAME_COROUTINE);
  const __u64 stored = user_u64(coroutine + COROUTINE_BASE);
  const __u64 globals = user_u64(coroutine + COROUTINE_GLOBALS);
  if (stored != general[X19] && user_u32(globals + FACTS(walk, lua)->state_at) == runs_c) {
    // It is moving arguments from C, or results to it.
    cursor[BASE] = stored;
    return leave_c_frame(walk, cursor[C_FRAME]);
  }
  mend_moving_base(walk, code);
  return UNDER_WAY;
}
