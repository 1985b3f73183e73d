// LuaJIT's coroutines, and a walk's place in them.
#pragma once

#include "lua.h"
#include "native.h"

// The cursor. BASE outlasts a C frame, since the coroutine's next one goes on from there.
enum { C_FRAME, BASE, POSITION, FLOOR, OUTER_C_FRAME, TOP };

// What TOP says of the frame at BASE.
enum { IS_CALLER, IS_INTERRUPTED, IS_TRACE };

enum {
  COROUTINE_GLOBALS = 16,
  COROUTINE_BASE = 32,
  COROUTINE_STACK_END = 48,
  COROUTINE_STACK = 56,
  COROUTINE_C_FRAME = 80
};

INLINE int is_in_interpreter(const struct walk* walk) {
  const struct lua_facts* at = FACTS(walk, lua);
  return running_address(walk) - at->interpreter_start < at->interpreter_bytes;
}

INLINE __u64 innermost_c_frame(__u64 coroutine) {
  return user_u64(coroutine + COROUTINE_C_FRAME) & ~3;
}

INLINE __u64 is_on_lua_stack(__u64 address, __u64 coroutine) {
  enum { SPARE_BYTES = 64 };
  const __u64 start = user_u64(coroutine + COROUTINE_STACK);
  const __u64 end = user_u64(coroutine + COROUTINE_STACK_END) + SPARE_BYTES;
  return !find_word(&address, 1, start, end - start);
}

// A link to a Lua function follows the call, whose first operand is the callee's slot.
INLINE __u64 measure_caller(__u64 link) {
  enum { OPERAND_AT = -3 };
  return (user_u8(link + OPERAND_AT) + 2) * sizeof(__u64);
}

// The frames that are not above the floor were there before this C frame. One that has yet to run
// Lua holds the floor, negated, in place of its number of results; this returns whether it does.
INLINE __u64 enter_c_frame(struct walk* walk, __u64 frame, __u64 coroutine, int results_at,
                           int outer_at) {
  const __s64 results = (__s32)stack_u64(walk, frame + results_at);
  const __u64 is_empty = (__u64)results >> 63;
  walk->cursor[C_FRAME] = frame;
  walk->cursor[FLOOR] = user_u64(coroutine + COROUTINE_STACK) + choose(is_empty, -results, 16);
  walk->cursor[OUTER_C_FRAME] = stack_u64(walk, frame + outer_at) & ~3;
  return is_empty;
}
