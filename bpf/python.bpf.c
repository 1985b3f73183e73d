// Walks CPython's frames, which are a linked list off the native stack.
//
// The list starts at the thread's PyThreadState. That is found among the thread's pthread keys, or
// else by searching each interpreter's list of threads. A frame is recorded as addresses, which the
// profiler turns to names later. Each call of the eval loop runs several Python frames, and the
// outermost of them is followed by a HEAP_ENTRY, by which they are later merged with the native
// stack.

#include "python.h"

#include "thread_block.h"

enum { INTERPRETER, THREAD, FRAME, OWN_THREAD };

// The first fields of a PyThreadState, in every version.
enum { THREAD_PREVIOUS = 0, THREAD_INTERPRETER = 16 };

// Python knows a thread by pthread_self().
INLINE int is_own(const struct walk* walk, __u64 thread) {
  return is_pthread_self(walk, user_u64(thread + FACTS(walk, python)->thread_id));
}

INLINE int is_listed(const struct python_facts* at, __u64 thread) {
  const __u64 previous = user_u64(thread + THREAD_PREVIOUS);
  return thread == user_u64(previous
                                ? previous + at->thread_next
                                : user_u64(thread + THREAD_INTERPRETER) + at->interpreter_threads);
}

// Python keeps a thread's first state under a pthread key, which is one of the first to be made.
INLINE __u64 find_own_thread(const struct walk* walk, __u64 values, __u64 stride) {
  enum { SEARCHED_KEYS = 32 };
#pragma nounroll
  for (long key = 0; key < SEARCHED_KEYS; ++key) {
    const __u64 value = user_u64(values + key * stride);
    if (value && is_own(walk, value) && is_listed(FACTS(walk, python), value)) return value;
  }
  return 0;
}

// The list may be thousands long, so it is searched only for a state that no key leads to.
INLINE void enter_interpreter(struct walk* walk, __u64 interpreter) {
  __u64* cursor = walk->cursor;
  cursor[INTERPRETER] = interpreter;
  cursor[THREAD] = user_u64(cursor[OWN_THREAD] + THREAD_INTERPRETER) == interpreter
                       ? cursor[OWN_THREAD]
                       : user_u64(interpreter + FACTS(walk, python)->interpreter_threads);
}

INLINE enum outcome start(struct walk* walk) {
  enum { GLIBC_STRIDE = 16, MUSL_STRIDE = 8 };
  const __u64 self = walk->registers.thread_pointer;
  if (!self) return UNREADABLE_RUNTIME;
  walk->cursor[OWN_THREAD] =
      find_own_thread(walk, self + GLIBC_VALUES, GLIBC_STRIDE)
          ?: find_own_thread(walk, user_u64(self + MUSL_VALUES_POINTER), MUSL_STRIDE);
  enter_interpreter(walk, user_u64(FACTS(walk, python)->interpreters));
  return UNDER_WAY;
}

// A thread may have frames in several interpreters. The newest come first, and are the innermost.
INLINE enum outcome try_thread(struct walk* walk, const struct python_facts* at) {
  __u64* cursor = walk->cursor;
  if (!cursor[THREAD]) {
    const __u64 next = user_u64(cursor[INTERPRETER] + at->interpreter_next);
    if (!next) return COMPLETE;
    enter_interpreter(walk, next);
    return UNDER_WAY;
  }
  if (is_own(walk, cursor[THREAD])) {
    cursor[FRAME] = user_u64(cursor[THREAD] + at->thread_frame);
    if (at->cframe_frame) cursor[FRAME] = user_u64(cursor[FRAME] + at->cframe_frame - 1);
    if (cursor[FRAME] || cursor[THREAD] == cursor[OWN_THREAD]) {
      cursor[THREAD] = 0;
      return UNDER_WAY;
    }
  }
  cursor[THREAD] = user_u64(cursor[THREAD] + at->thread_next);
  return UNDER_WAY;
}

INLINE __u64 mark_string(const struct python_facts* at, __u64 place) {
  const __u64 string = user_u64(place);
  const __u64 length = user_u64(string + at->string_length);
  return mark_python_string(string, length, user_u64(string + at->string_contents + length - 8));
}

INLINE enum outcome step(struct walk* walk) {
  enum { FIRST_NATIVE_OWNER = 3, TAG_BITS = 7 };
  const struct python_facts* at = FACTS(walk, python);
  const __u64 frame = walk->cursor[FRAME];
  if (!frame) return try_thread(walk, at);
  if (bpf_probe_read_user(&walk->cursor[FRAME], sizeof(__u64), frame + at->frame_caller))
    return UNREADABLE_RUNTIME;
  if (at->frame_owner && user_u8(frame + at->frame_owner) >= FIRST_NATIVE_OWNER) {
    add_frame(walk, HEAP_ENTRY, 0, 0);
  } else {
    const __u64 code = user_u64(frame + at->frame_code) & ~TAG_BITS;
    __u64* words = add_frame(walk, HEAP_FRAME, code, 4);
    words[0] = user_u64(frame + at->frame_position);
    words[1] = user_u32(code + at->code_line);
    words[2] = mark_string(at, code + at->code_name);
    words[3] = mark_string(at, code + at->code_file);
    if (!at->frame_owner && (!at->frame_is_entry || user_u8(frame + at->frame_is_entry)))
      add_frame(walk, HEAP_ENTRY, 0, 0);
  }
  return UNDER_WAY;
}

SEC("perf_event") int walk_python(void* context) { return walk_heap(context, start, step); }
