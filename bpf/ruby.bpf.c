#include "ruby.h"

enum { FRAME, END };

INLINE enum outcome start(struct walk* walk) {
  if (!walk->registers.thread_pointer) return UNREADABLE_RUNTIME;
  const struct ruby_facts* at = FACTS(walk, ruby);
  const __u64 context = tls_u64(walk, &at->context);
  walk->cursor[FRAME] = user_u64(context + at->context_frame);
  // The outermost frame is a dummy.
  walk->cursor[END] = user_u64(context + at->context_stack) +
                      user_u64(context + at->context_stack_words) * sizeof(__u64) - at->frame_bytes;
  return walk->cursor[FRAME] ? UNDER_WAY : COMPLETE;
}

INLINE enum outcome step(struct walk* walk) {
  enum { KIND_BITS = 0x7fff0001, C_METHOD = 0x55550001, ENTERS_VM = 0x20, IS_C = 0x80 };
  enum { METHOD_AT = -16 };
  const struct ruby_facts* at = FACTS(walk, ruby);
  const __u64 frame = walk->cursor[FRAME];
  if (frame >= walk->cursor[END]) return COMPLETE;
  walk->cursor[FRAME] += at->frame_bytes;
  const __u64 environment = user_u64(frame + at->frame_environment);
  const __u32 flags = user_u32(environment);
  if ((flags & KIND_BITS) == C_METHOD) {
    *add_frame(walk, HEAP_FRAME, 0, 1) =
        user_u64(user_u64(environment + METHOD_AT) + at->method_name);
  } else if (!(flags & IS_C)) {
    const __u64 body = user_u64(user_u64(frame + at->frame_code) + at->code_body);
    __u64* words = add_frame(walk, HEAP_FRAME, body, 2);
    words[0] = user_u64(frame + at->frame_pc);
    words[1] = user_u64(body + at->body_label);
    if (flags & ENTERS_VM) add_frame(walk, HEAP_ENTRY, 0, 0);
  }
  return UNDER_WAY;
}

SEC("perf_event") int walk_ruby(void* context) { return walk_heap(context, start, step); }
