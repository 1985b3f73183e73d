// One step through native code, by its file's rules.
#pragma once

#include "walk.h"

MAP(pages, ARRAY, __u32, struct page, 1);
MAP(regions, ARRAY, __u32, struct region, 1);
MAP(rules, ARRAY, __u32, struct rule, 1);

// Moves on by 2^bit bytes if the row there is below the limit. In C this would get a branch.
#define SEARCH_STEP(bit, bytes)          \
  "%[below] = *(u64 *)(%[row] + " #bytes \
  ")\n"                                  \
  "%[below] -= %[limit]\n"               \
  "%[below] >>= 63\n"                    \
  "%[below] <<= " #bit                   \
  "\n"                                   \
  "%[row] += %[below]\n"

// The entry of `map` that a table gives for a key, and its index. Each level is a binary search
// without branches, which the verifier walks just once.
INLINE const void* search(void* map, __u32* index, __u64 key, int levels) {
  const __u64 limit = (key + 1) << ROW_VALUE_BITS;
#pragma unroll
  for (int level = 0; level < levels; ++level) {
    const __u32* row = map_lookup(&pages, index);
    if (!row) return 0;
    __u64 below;
    asm(SEARCH_STEP(10, 1024) SEARCH_STEP(9, 512) SEARCH_STEP(8, 256) SEARCH_STEP(7, 128)
            SEARCH_STEP(6, 64) SEARCH_STEP(5, 32) SEARCH_STEP(4, 16) SEARCH_STEP(3, 8)
        : [row] "+&r"(row), [below] "=&r"(below)
        : [limit] "r"(limit));
    *index = *row & ((1 << ROW_VALUE_BITS) - 1);
  }
  return map_lookup(map, index);
}

// Within the instruction that was running, which for a caller is the one before `pc`.
INLINE __u64 running_address(const struct walk* walk) {
  return walk->registers.pc + walk->was_interrupted - 1;
}

INLINE enum outcome return_to(struct walk* walk, __u64 top, __u64 return_at) {
  walk->registers.general[RSP] = top;
  walk->was_interrupted = 0;
  if (read_stack(walk, &walk->registers.pc, sizeof(__u64), return_at)) return UNREADABLE_STACK;
  return walk->registers.pc ? UNDER_WAY : COMPLETE;
}

INLINE enum outcome follow_frame_pointer(struct walk* walk) {
  enum { LARGEST_FRAME = 1 << 20 };
  __u64* general = walk->registers.general;
  const __u64 bp = general[RBP];
  if (bp - general[RSP] > LARGEST_FRAME) return NO_RULE;
  read_stack(walk, &general[RBP], sizeof(__u64), bp);
  return return_to(walk, bp + 16, bp + 8) == UNDER_WAY ? UNDER_WAY : NO_RULE;
}

// Offsets in Go's struct g, which have held since 1.16.
enum { GO_STACK = 0, GO_THREAD = 48, GO_SAVED_SP_AND_PC = 56 };

// The goroutine that this thread works for, even while it is on a stack of the runtime's.
INLINE __u64 find_goroutine(const struct walk* walk) {
  const struct go_facts* go = FACTS(walk, go);
  const __u64 running = user_word(walk->registers.thread_pointer + go->goroutine_at);
  return user_word(user_word(running + GO_THREAD) + go->thread_current_at);
}

// Moves to where a goroutine left its own stack. OUTCOMES stands for one that is still on it.
INLINE enum outcome return_to_goroutine(struct walk* walk) {
  if (!walk->process.is_go || walk->stash_distance) return UNREADABLE_RUNTIME;
  const __u64 goroutine = find_goroutine(walk);
  __u64* pair = walk->scratch;
  if (read_user(pair, 2 * sizeof(__u64), goroutine + GO_STACK)) return COMPLETE;
  if (walk->registers.general[RSP] - pair[0] <= pair[1] - pair[0]) return OUTCOMES;
  read_user(pair, 2 * sizeof(__u64), goroutine + GO_SAVED_SP_AND_PC);
  walk->registers.general[RSP] = pair[0];
  walk->registers.pc = pair[1];
  walk->was_interrupted = 1;
  return pair[0] ? UNDER_WAY : COMPLETE;
}

INLINE __u64* general_register(struct walk* walk, __u64 number) {
  OPAQUE(number);
  return &walk->registers.general[number % GENERAL_REGISTERS];
}

// An offset of 0 makes it a read of no bytes, which costs the verifier less than a branch.
INLINE void restore(struct walk* walk, __u64* saved, __u64 base, __s64 offset) {
  __u64 bytes = offset | -offset;
  OPAQUE(bytes);
  bytes >>= 63;
  OPAQUE(bytes);
  read_stack(walk, saved, bytes * sizeof *saved, base + offset);
}

// `step_without_rule` comes after the native frame has been added.
INLINE enum outcome step_by_rules(struct walk* walk,
                                  enum outcome (*step_without_rule)(struct walk*,
                                                                    const struct region*)) {
  enum { SIGNAL_CONTEXT_REGISTERS = 40 };
  __u64* general = walk->registers.general;
  const __u64 address = running_address(walk);
  __u32 index = walk->process.regions;
  const struct region* region =
      search(&regions, &index, address >> MEMORY_PAGE_BITS, REGION_LEVELS);
  if (!region || !index || address >> USER_ADDRESS_BITS) return UNKNOWN_CODE;
  add_frame(walk, NATIVE_FRAME, address, 0);
  if (region->awaits_rules) return AWAITS_RULES;
  index = region->rules;
  const struct rule* rule = search(&rules, &index, address - region->bias, RULE_LEVELS);
  if (!rule) return NO_RULE;
  DEBUG_PRINT("at %llx: rule %u, offset %d", address, rule->kind, rule->offset);
  if (rule->flags & NEEDS_SCRATCH_REGISTER & ~walk->was_interrupted) return LOST_REGISTER;

  __u64 top = *general_register(walk, rule->base) + rule->offset;
  __u64 bp_base = top;
  if (rule->kind != RULE_OFFSET) {
    if (rule->kind == RULE_END) return COMPLETE;
    if (rule->kind == RULE_NONE) return step_without_rule(walk, region);
    if (rule->kind == RULE_SIGNAL) {
      walk->was_interrupted = 1;
      return read_stack(walk, general, (GENERAL_REGISTERS + 1) * sizeof(__u64),
                        general[RSP] + SIGNAL_CONTEXT_REGISTERS)
                 ? UNREADABLE_STACK
                 : UNDER_WAY;
    }
    if (rule->kind == RULE_IN_REGISTER) {
      walk->registers.pc = *general_register(walk, rule->detail);
      general[RSP] = top;
      walk->was_interrupted = 0;
      return UNDER_WAY;
    }
    if (rule->kind == RULE_GO_STACK) {
      const enum outcome outcome = return_to_goroutine(walk);
      if (outcome != OUTCOMES) return outcome;
    } else if (rule->kind == RULE_PLT) {
      top += ((walk->registers.pc % 16 + 16 - rule->detail) & 16) / 2;
    } else {
      top = stack_word(walk, top) + rule->detail;
      bp_base = rule->flags & BP_AT_BP ? general[RBP] + 8 : top;
    }
  }
  restore(walk, &general[RBX], top, rule->bx_at);
  restore(walk, &general[RBP], bp_base, rule->bp_at);
  const enum outcome outcome = return_to(walk, top, top + rule->return_at);
  walk->was_interrupted = (rule->flags / CALLER_WAS_INTERRUPTED) % 2;
  return outcome;
}

INLINE enum outcome guess_caller(struct walk* walk, const struct region* region) {
  return follow_frame_pointer(walk);
}

INLINE enum outcome step_native(struct walk* walk) { return step_by_rules(walk, guess_caller); }
