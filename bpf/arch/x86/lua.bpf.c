// Walks LuaJIT's frames, in their place among the native ones.
//
// Each call from C into Lua makes one "C frame" on the native stack, in which the interpreter and
// all compiled traces run. The Lua frames are on the coroutine's own stack: below each one's base
// are its function and a link to its caller, and one kind of link says that C was the caller. So at
// a C frame, this records Lua frames up to such a link, and then unwinds natively again.
//
// The hard part is the innermost base, which the interpreter seldom stores. It is in rdx, or in rbp
// during a call to a helper, and a trace keeps it in the global state.

#include "lua.h"

#include "native.h"

// BASE outlasts a C frame, since the coroutine's next one goes on from there.
enum { C_FRAME, BASE, POSITION, FLOOR, OUTER_C_FRAME, TOP };

// What TOP says of the frame at BASE.
enum { IS_CALLER, IS_INTERRUPTED, IS_TRACE };

enum { C_FRAME_RESULTS = 8, C_FRAME_COROUTINE = 16, C_FRAME_OUTER = 32, C_FRAME_SAVES = 40 };
enum {
  COROUTINE_BASE = 32,
  COROUTINE_STACK_END = 48,
  COROUTINE_STACK = 56,
  COROUTINE_C_FRAME = 80
};
enum { LINK_C = 1, LINK_CONTINUATION = 2, LINK_VARARG = 3 };

INLINE __u64 innermost_c_frame(__u64 coroutine) {
  return user_u64(coroutine + COROUTINE_C_FRAME) & ~3;
}

INLINE enum outcome leave_c_frame(struct walk* walk, __u64 frame) {
  const int numbers[] = {R14, R15, RBX, RBP};
  read_stack(walk, walk->scratch, 4 * sizeof(__u64), frame + C_FRAME_SAVES);
#pragma unroll
  for (int each = 0; each < 4; ++each) walk->registers.general[numbers[each]] = walk->scratch[each];
  walk->cursor[C_FRAME] = 0;
  return return_to(walk, frame + 80, frame + 72);
}

INLINE __u64 is_within(__u64 address, __u64 start, __u64 end) {
  return !find_word(&address, 1, start, end - start);
}

// The frames that are not above the floor were there before this C frame.
INLINE void enter_c_frame(struct walk* walk, __u64 frame, __u64 stack) {
  const __s64 results = (__s32)stack_u64(walk, frame + C_FRAME_RESULTS);
  walk->cursor[C_FRAME] = frame;
  walk->cursor[FLOOR] = stack + choose((__u64)results >> 63, -results, 16);
  walk->cursor[OUTER_C_FRAME] = stack_u64(walk, frame + C_FRAME_OUTER) & ~3;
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
    enter_c_frame(walk, cursor[OUTER_C_FRAME], user_u64(coroutine + COROUTINE_STACK));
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
  const __u64 stack = user_u64(coroutine + COROUTINE_STACK);
  enter_c_frame(walk, innermost_c_frame(coroutine), stack);
  if (trace_base) {
    cursor[BASE] = trace_base;
    cursor[TOP] = IS_TRACE;
    cursor[POSITION] = is_interpreter ? stack_u64(walk, general[RSP]) - 1 : running_address(walk);
    return UNDER_WAY;
  }
  const __u64 end = user_u64(coroutine + COROUTINE_STACK_END) + 64;
  const __u64 kept = choose(is_within(general[RBP], stack, end), general[RBP],
                            user_u64(coroutine + COROUTINE_BASE));
  cursor[BASE] =
      choose(walk->was_interrupted & is_within(general[RDX], stack, end), general[RDX], kept);
  return UNDER_WAY;
}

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
  words[2] = user_u32(walk->registers.general[R14] + at->state_at);
  words[3] = walk->registers.general[R14] + at->traces_at;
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
  if (link % 4 == 0) {  // It follows the call, whose first operand is the function's slot.
    enum { OPERAND_AT = -3 };
    cursor[BASE] -= (user_u8(link + OPERAND_AT) + 2) * sizeof(__u64);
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

// What a step by rules gives for code that may be a trace.
#define IS_GENERATED (HAS_RARE_RULE + 1)

INLINE enum outcome step_without_rule(struct walk* walk, const struct region* region) {
  if (region->rules) return follow_frame_pointer(walk);
  --walk->trace.header.length;
  return IS_GENERATED;
}

INLINE enum outcome step(struct walk* walk) {
  const struct lua_facts* at = FACTS(walk, lua);
  if (walk->cursor[C_FRAME]) return step_lua(walk);
  if (running_address(walk) - at->interpreter_start < at->interpreter_bytes)
    return find_c_frame(walk, 1);
  // Traces' memory is not executable while one is being added, so it may be unknown.
  const enum outcome outcome = step_by_rules(walk, step_without_rule);
  if (outcome != IS_GENERATED && outcome != UNKNOWN_CODE) return outcome;
  if (find_c_frame(walk, 0) == UNDER_WAY) return UNDER_WAY;
  if (outcome == UNKNOWN_CODE) return outcome;
  ++walk->trace.header.length;
  return follow_frame_pointer(walk);
}

SEC("perf_event") int walk_lua(void* context) { return walk_stack(context, step, 32); }
