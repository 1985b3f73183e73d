#include "python.h"

#include "walk.h"

enum { INTERPRETER, THREAD, FRAME };

INLINE enum outcome start(struct walk* walk) {
  const struct python_facts* at = FACTS(walk, python);
  walk->cursor[INTERPRETER] = user_word(at->interpreters);
  walk->cursor[THREAD] = user_word(walk->cursor[INTERPRETER] + at->interpreter_threads);
  return UNDER_WAY;
}

// Python knows a thread by pthread_self(), which is the thread pointer.
INLINE enum outcome try_thread(struct walk* walk, const struct python_facts* at) {
  __u64* cursor = walk->cursor;
  if (!cursor[THREAD]) {
    cursor[INTERPRETER] = user_word(cursor[INTERPRETER] + at->interpreter_next);
    cursor[THREAD] = user_word(cursor[INTERPRETER] + at->interpreter_threads);
    return cursor[INTERPRETER] ? UNDER_WAY : COMPLETE;
  }
  if (user_word(cursor[THREAD] + at->thread_id) == walk->registers.thread_pointer) {
    cursor[FRAME] = user_word(cursor[THREAD] + at->thread_frame);
    if (at->cframe_frame) cursor[FRAME] = user_word(cursor[FRAME] + at->cframe_frame - 1);
  }
  cursor[THREAD] = user_word(cursor[THREAD] + at->thread_next);
  return UNDER_WAY;
}

INLINE __u64 mark_string(const struct python_facts* at, __u64 place) {
  const __u64 string = user_word(place);
  const __u64 length = user_word(string + PYTHON_LENGTH_AT);
  return mark_python_string(string, length, user_word(string + at->string_contents + length - 8));
}

INLINE enum outcome step(struct walk* walk) {
  enum { FIRST_NATIVE_OWNER = 3, TAG_BITS = 7 };
  const struct python_facts* at = FACTS(walk, python);
  const __u64 frame = walk->cursor[FRAME];
  if (!frame) return try_thread(walk, at);
  if (read_user(&walk->cursor[FRAME], sizeof(__u64), frame + at->frame_caller))
    return UNREADABLE_RUNTIME;
  if (at->frame_owner && user_byte(frame + at->frame_owner) >= FIRST_NATIVE_OWNER) {
    add_frame(walk, HEAP_ENTRY, 0, 0);
  } else {
    const __u64 code = user_word(frame + at->frame_code) & ~TAG_BITS;
    __u64* words = add_frame(walk, HEAP_FRAME, code, 4);
    words[0] = user_word(frame + at->frame_position);
    words[1] = user_half(code + at->code_line);
    words[2] = mark_string(at, code + at->code_name);
    words[3] = mark_string(at, code + at->code_file);
    if (!at->frame_owner && (!at->frame_is_entry || user_byte(frame + at->frame_is_entry)))
      add_frame(walk, HEAP_ENTRY, 0, 0);
  }
  return walk->cursor[FRAME] ? UNDER_WAY : COMPLETE;
}

SECTION("perf_event") int walk_python(void* context) { return walk_heap(context, start, step); }
