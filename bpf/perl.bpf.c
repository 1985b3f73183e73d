#include "perl.h"

enum { STACK, CONTEXTS, INDEX, STATEMENT };

INLINE void enter_stack(struct walk* walk, const struct perl_facts* at, __u64 stack) {
  walk->cursor[STACK] = stack;
  walk->cursor[CONTEXTS] = user_u64(stack + at->stack_contexts);
  walk->cursor[INDEX] = (__s32)user_u32(stack + at->stack_top);
}

INLINE enum outcome start(struct walk* walk) {
  if (!walk->registers.thread_pointer) return UNREADABLE_RUNTIME;
  const struct perl_facts* at = FACTS(walk, perl);
  const __u64 interpreter = tls_u64(walk, &at->interpreter);
  walk->cursor[STATEMENT] = user_u64(interpreter + at->interpreter_statement);
  enter_stack(walk, at, user_u64(interpreter + at->interpreter_stack));
  return walk->cursor[CONTEXTS] ? UNDER_WAY : COMPLETE;
}

INLINE void add_sub(struct walk* walk, const struct perl_facts* at, __u64 sub) {
  __u64* words = add_frame(walk, HEAP_FRAME, sub, 3);
  words[0] = user_u64(user_u64(sub) + at->sub_name);
  words[1] = user_u64(walk->cursor[STATEMENT] + at->statement_file);
  words[2] = user_u32(walk->cursor[STATEMENT] + at->statement_line) | (__u64)user_u32(words[1])
                                                                          << 32;
}

INLINE enum outcome step(struct walk* walk) {
  enum { KIND_BITS = 15, SORT_BLOCK = 0 };
  const struct perl_facts* at = FACTS(walk, perl);
  if ((__s64)walk->cursor[INDEX] < 0) {
    enter_stack(walk, at, user_u64(walk->cursor[STACK] + at->stack_previous));
    if (walk->cursor[STACK]) return UNDER_WAY;
    add_sub(walk, at, 0);
    return COMPLETE;
  }
  const __u64 context = walk->cursor[CONTEXTS] + walk->cursor[INDEX]-- * at->context_bytes;
  __u8 kind;
  if (bpf_probe_read_user(&kind, sizeof kind, context)) return UNREADABLE_RUNTIME;
  kind &= KIND_BITS;
  if (kind != at->sub_kind && kind != SORT_BLOCK) return UNDER_WAY;
  add_sub(walk, at, kind == SORT_BLOCK ? 1 : user_u64(context + at->context_sub));
  walk->cursor[STATEMENT] = user_u64(context + at->context_statement);
  // A sub that C has called has no operation to return to.
  if (kind == SORT_BLOCK || !user_u64(context + at->context_return))
    add_frame(walk, HEAP_ENTRY, 0, 0);
  return UNDER_WAY;
}

SEC("perf_event") int walk_perl(void* context) { return walk_heap(context, start, step); }
