#include "php.h"

#include "walk.h"

enum { FRAME };

INLINE enum outcome start(struct walk* walk) {
  const struct php_facts* at = FACTS(walk, php);
  const __u64 resources = at->has_threads ? tls_u64(walk, &at->resources) : 0;
  walk->cursor[FRAME] = user_u64(resources + at->current_frame);
  return UNDER_WAY;
}

// Null is tested for, since a read that faults takes microseconds.
INLINE __u64 mark_string(const struct php_facts* at, __u64 place) {
  const __u64 string = user_u64(place);
  return string ? string | user_u64(string + at->string_hash) << FRAME_COUNT_SHIFT : 0;
}

INLINE enum outcome step(struct walk* walk) {
  enum { BUILT_IN = 1, CALLED_FROM_C = 1 << 17 };
  const struct php_facts* at = FACTS(walk, php);
  const __u64 frame = walk->cursor[FRAME];
  if (!frame) return COMPLETE;
  if (bpf_probe_read_user(&walk->cursor[FRAME], sizeof(__u64), frame + at->frame_caller))
    return UNREADABLE_RUNTIME;
  const __u64 function = user_u64(frame + at->frame_function);
  const __u64 line = user_u32(user_u64(frame + at->frame_operation) + at->operation_line);
  __u64* words = add_frame(walk, HEAP_FRAME, line, 3);
  words[0] = mark_string(at, function + at->function_name);
  const __u64 owner = user_u64(function + at->function_class);
  words[1] = owner ? mark_string(at, owner + at->class_name) : 0;
  words[2] = 0;
  if (user_u8(function) <= BUILT_IN) return UNDER_WAY;
  words[2] = mark_string(at, function + at->function_file);
  if (user_u32(frame + at->frame_flags) & CALLED_FROM_C) add_frame(walk, HEAP_ENTRY, 0, 0);
  return UNDER_WAY;
}

SEC("perf_event") int walk_php(void* context) { return walk_heap(context, start, step); }
