// Walks LuaJIT's frames, in their place among the native ones.
//
// Each call from C into Lua makes one "C frame" on the native stack, in which the interpreter and
// all compiled traces run. The Lua frames are on the coroutine's own stack: below each one's base
// are its function and a link to its caller, and one kind of link says that C was the caller. So at
// a C frame, this records Lua frames up to such a link, and then unwinds natively again.

#include "lua_frames.h"

enum { LINK_C = 1, LINK_CONTINUATION = 2, LINK_VARARG = 3 };

INLINE void add_function(struct walk* walk, __u64 function) {
  enum { FUNCTION_KIND = 10, FUNCTION_BYTECODE = 32, LUA_FUNCTION = 0 };
  const struct lua_facts* at = FACTS(walk, lua);
  const __u64 is_trace = walk->cursor[TOP] / IS_TRACE & 1;
  if (!is_trace && user_u8(function + FUNCTION_KIND) != LUA_FUNCTION) return;
  const __u64 bytecode = user_u64(function + FUNCTION_BYTECODE);
  __u64* words = add_frame(walk, COMPILED_FRAME, bytecode, 2 + 2 * is_trace);
  words[0] = walk->cursor[POSITION];
  words[1] = mark_lua_function(user_u64(bytecode + LUA_CHUNK_NAME_AT),
                               user_u32(bytecode + LUA_FIRST_LINE_AT));
  words[2] = user_u32(walk->registers.general[GLOBALS_REGISTER] + at->state_at);
  words[3] = walk->registers.general[GLOBALS_REGISTER] + at->traces_at;
}

INLINE enum outcome step_lua(struct walk* walk) {
  enum { TAG_SHIFT = 47, FUNCTION_TAG = 0x1fff7, FFI_CALLBACK = 1 };
  struct {
    __u64 continuation, continued_at, function, link;
  }* below = (void*)walk->scratch;
  __u64* cursor = walk->cursor;
  if (cursor[BASE] <= cursor[FLOOR]) return leave_c_frame(walk, cursor[C_FRAME]);
  if (bpf_probe_read_user(below, sizeof *below, cursor[BASE] - sizeof *below))
    return UNREADABLE_RUNTIME;
  if (below->function >> TAG_SHIFT != FUNCTION_TAG) {
    // It is returning. Its results have replaced these, after the link was loaded.
    below->link = choose(cursor[TOP], cursor[POSITION], below->link);
  } else if (below->link % 8 == LINK_VARARG) {  // A copy of the frame, above the extra arguments.
    cursor[BASE] -= below->link & ~7;
    return UNDER_WAY;
  } else {
    add_function(walk, below->function & ((1ULL << TAG_SHIFT) - 1));
  }
  cursor[TOP] = IS_CALLER;
  const __u64 link = below->link;
  if (link % 4 == 0) {
    cursor[BASE] -= measure_caller(link);
    cursor[POSITION] = link;
  } else {
    cursor[BASE] -= link & ~7;
    cursor[POSITION] = below->continued_at;
    if (link % 4 == LINK_C ||
        (link % 8 == LINK_CONTINUATION && below->continuation == FFI_CALLBACK))
      return leave_c_frame(walk, cursor[C_FRAME]);
  }
  return cursor[BASE] > cursor[FLOOR] ? UNDER_WAY : UNREADABLE_RUNTIME;
}

INLINE enum outcome step(struct walk* walk) {
  if (walk->cursor[C_FRAME]) return step_lua(walk);
  if (is_in_interpreter(walk)) return find_c_frame(walk, 1);
  // Traces' memory is not executable while one is being added, so it may be unknown.
  const enum outcome outcome = step_by_rules(walk, stop_at_generated);
  if (outcome != IS_GENERATED && outcome != UNKNOWN_CODE) return outcome;
  if (find_c_frame(walk, 0) == UNDER_WAY) return UNDER_WAY;
  if (outcome == UNKNOWN_CODE) return outcome;
  ++walk->trace.header.length;
  return follow_frame_pointer(walk);
}

SEC("perf_event") int walk_lua(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  const enum outcome outcome = start_in_interpreter(walk);
  return go_on(context, walk, outcome == UNDER_WAY ? walk_frames(walk, step, 32) : outcome);
}
