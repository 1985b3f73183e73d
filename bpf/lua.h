#pragma once

#include <linux/types.h>

// A frame is its function's bytecode, its position there, and a mark that tells the function from
// a later one at that address. In a compiled trace, the position is in machine code, and two more
// words follow: the trace's number or 0, and where the list of traces is.
struct lua_facts {
  __u64 interpreter_start, interpreter_bytes;
  __s32 state_at, trace_base_at, traces_at;  // From the machine's GLOBALS_REGISTER.
};

// A prototype lies just before its bytecode. These are from there.
enum { LUA_CHUNK_NAME_AT = -40, LUA_FIRST_LINE_AT = -32 };

static inline __u64 mark_lua_function(__u64 chunk_name, __u64 first_line) {
  return chunk_name | first_line << 48;
}
