// Unwinds native code, one frame at a time, by rules made from its file's CFI.
//
// A step searches the process's regions for the address, and the region's file for its rule. The
// rule gives the canonical frame address (CFA), which is the caller's stack pointer, and says where
// the return address and the callee-saved registers are, relative to that.
//
// The verifier follows every path through every iteration of a loop, so each branch in a step
// multiplies its work. That is why the searches and the restoring of registers are branchless, and
// why rare rules are handled outside the inner loop. A program unwinds a fixed number of frames,
// and then tail-calls itself for more.
#pragma once

#include "goroutine.h"
#include "walk.h"

enum { LARGEST_FRAME = 1 << 20 };

// The kernel takes all of an array's memory at once, so pages come in chunks, as they are needed.
enum { CHUNK_PAGES = 1024, MOST_CHUNKS = 256 };

struct {
  int (*type)[BPF_MAP_TYPE_ARRAY_OF_MAPS];
  int (*key_size)[sizeof(__u32)];
  int (*max_entries)[MOST_CHUNKS];
  struct {
    int (*type)[BPF_MAP_TYPE_ARRAY];
    int (*key_size)[sizeof(__u32)];
    int (*value_size)[sizeof(struct page)];
    int (*max_entries)[CHUNK_PAGES];
  }* values[];
} pages SEC(".maps") __attribute__((weak));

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
    const __u32 page = *index;
    *index = page / CHUNK_PAGES;
    void* chunk = bpf_map_lookup_elem(&pages, index);
    if (!chunk) return 0;
    *index = page % CHUNK_PAGES;
    const __u32* row = bpf_map_lookup_elem(chunk, index);
    if (!row) return 0;
    __u64 below;
    asm(SEARCH_STEP(10, 1024) SEARCH_STEP(9, 512) SEARCH_STEP(8, 256) SEARCH_STEP(7, 128)
            SEARCH_STEP(6, 64) SEARCH_STEP(5, 32) SEARCH_STEP(4, 16) SEARCH_STEP(3, 8)
        : [row] "+&r"(row), [below] "=&r"(below)
        : [limit] "r"(limit));
    *index = *row & ((1 << ROW_VALUE_BITS) - 1);
  }
  return bpf_map_lookup_elem(map, index);
}

// Within the instruction that was running, which for a caller is the one before `pc`.
INLINE __u64 running_address(const struct walk* walk) {
  return walk->registers.pc + walk->was_interrupted - 1;
}

INLINE __u64 strip_signature(__u64 return_address) {
  return HAS_LINK_REGISTER ? return_address & code_address_mask : return_address;
}

// A thread may start with a return address of 0. But in a leaf, that more likely comes of a rule
// that assembly code does not keep to.
INLINE enum outcome return_to(struct walk* walk, __u64 cfa, __u64 return_at) {
  walk->registers.general[SP] = cfa;
  if (read_stack(walk, &walk->registers.pc, sizeof(__u64), return_at)) return UNREADABLE_STACK;
  if (!walk->registers.pc) return walk->was_interrupted ? NO_RULE : COMPLETE;
  walk->was_interrupted = 0;
  if (HAS_LINK_REGISTER) {
    walk->registers.pc = strip_signature(walk->registers.pc);
    walk->lacks_sp = 0;
  }
  return UNDER_WAY;
}

// For a return address in a register, which only an interrupted frame can have.
INLINE enum outcome return_to_address(struct walk* walk, __u64 cfa, __u64 address) {
  walk->registers.general[SP] = cfa;
  walk->registers.pc = strip_signature(address);
  walk->was_interrupted = 0;
  return UNDER_WAY;
}

INLINE enum outcome follow_frame_pointer(struct walk* walk) {
  __u64* general = walk->registers.general;
  const __u64 bp = general[FP];
  if (bp - general[SP] > LARGEST_FRAME) return NO_RULE;
  read_stack(walk, &general[FP], sizeof(__u64), bp);
  if (return_to(walk, bp + 16, bp + 8) != UNDER_WAY) return NO_RULE;
  if (HAS_LINK_REGISTER) walk->lacks_sp = 1;
  return UNDER_WAY;
}

INLINE __u64 general_register(const struct walk* walk, __u64 number) {
  barrier_var(number);
  return walk->registers.general[number % GENERAL_REGISTERS];
}

// It has no branch. Nothing ever writes to SLOT_LOST, which so holds 0.
INLINE void restore_saved(struct walk* walk, const struct rule* rule, __u64 base) {
  const int numbers[] = CALLEE_SAVED_REGISTERS;
  __u64* general = walk->registers.general;
  read_stack(walk, walk->saved, rule->saved_words % SLOTS * sizeof(__u64), base + rule->saves_at);
  const __u64 slots = rule->slots;
#pragma unroll
  for (int each = 0; each < CALLEE_SAVED; ++each) {
    walk->saved[SLOT_UNCHANGED] = general[numbers[each]];
    general[numbers[each]] = walk->saved[slots >> 4 * each & (SLOTS - 1)];
  }
}

// A caller whose rule names a register that calls need not keep knows that this call does. Still,
// the value is only believed if it gives a frame on this stack.
INLINE int is_frame(const struct walk* walk, __u64 address) {
  return address - walk->registers.general[SP] <= LARGEST_FRAME;
}

INLINE enum outcome leave_frame(struct walk* walk, const struct rule* rule, __u64 cfa,
                                __u64 saves_base) {
  restore_saved(walk, rule, saves_base);
  const enum outcome outcome = return_to(walk, cfa, cfa + rule->return_at);
  walk->was_interrupted = rule->flags & CALLER_WAS_INTERRUPTED;
  return outcome;
}

INLINE enum outcome leave_by_register(struct walk* walk, const struct rule* rule, __u64 cfa) {
  const __u64 address = general_register(walk, rule->index);
  if (!walk->was_interrupted || !address) return LOST_REGISTER;
  restore_saved(walk, rule, cfa);
  return_to_address(walk, cfa, address);
  walk->was_interrupted = rule->flags & CALLER_WAS_INTERRUPTED;
  return UNDER_WAY;
}

// With a link register, a frame pointer points to the bottom of its frame, and so does not give the
// caller's stack pointer. But the caller's own frame pointer points to where its rule says that it
// has saved the one before.
INLINE __u64 find_cfa(const struct walk* walk, const struct rule* rule) {
  const __u64 cfa = general_register(walk, rule->base) + rule->offset;
  if (!HAS_LINK_REGISTER) return cfa;
  const __u64 slot = rule->slots % SLOTS;
  __u64 is_saved = slot - MOST_SAVED_WORDS;
  barrier_var(is_saved);
  return choose(walk->lacks_sp & is_saved >> 63,
                walk->registers.general[FP] - rule->saves_at - slot * sizeof(__u64), cfa);
}

// What a step gives for a frame that it leaves to step_by_rare_rule.
#define HAS_RARE_RULE OUTCOMES

// `step_without_rule` comes after the native frame has been added.
INLINE enum outcome step_by_rules(struct walk* walk,
                                  enum outcome (*step_without_rule)(struct walk*,
                                                                    const struct region*)) {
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

  __u64 cfa = find_cfa(walk, rule);
  __u64 saves_base = cfa;
  if (rule->kind != RULE_OFFSET) {
    if (rule->kind == RULE_NONE) return step_without_rule(walk, region);
    if (rule->kind != RULE_COMPUTED) {
      walk->rare_rule = *rule;
      return HAS_RARE_RULE;
    }
    cfa += general_register(walk, rule->index) * rule->scale;
    if (!is_frame(walk, choose(walk->was_interrupted, walk->registers.general[SP], cfa + RED_ZONE)))
      return LOST_REGISTER;
    cfa = choose(rule->flags / CFA_IS_INDIRECT, stack_u64(walk, cfa) + rule->detail, cfa);
    saves_base =
        choose(rule->flags / SAVES_FROM_REGISTER, general_register(walk, rule->saves_base), cfa);
  }
  return leave_frame(walk, rule, cfa, saves_base);
}

INLINE __u64 stack_u32(const struct walk* walk, __u32 address) {
  __u32 word;
  read_stack(walk, &word, sizeof word, address);
  return word;
}

// A signal's frame has the interrupted address at a fixed place, and no caller's frame above it.
INLINE enum outcome leave_32_bit_frame(struct walk* walk, const struct rule* rule, __u64 cfa) {
  __u64* general = walk->registers.general;
  cfa = choose(rule->flags / CFA_IS_INDIRECT, stack_u32(walk, cfa) + rule->detail, cfa);
  const __u64 saves_base =
      choose(rule->flags / SAVES_FROM_REGISTER, general_register(walk, rule->saves_base), cfa);
  walk->was_interrupted = rule->flags & CALLER_WAS_INTERRUPTED;
  walk->registers.pc =
      stack_u32(walk, choose(walk->was_interrupted, general[SP], cfa) + rule->return_at);
  general[FP] =
      choose(rule->saved_words, stack_u32(walk, saves_base + rule->saves_at), general[FP]);
  general[SP] = (__u32)cfa;
  return walk->registers.pc ? UNDER_WAY : UNREADABLE_STACK;
}

INLINE enum outcome step_by_rare_rule(struct walk* walk) {
  const struct rule* rule = &walk->rare_rule;
  __u64* general = walk->registers.general;
  __u64 cfa = general_register(walk, rule->base) + rule->offset;
  if (rule->kind == RULE_END) return COMPLETE;
  if (rule->kind == RULE_UNKNOWN) return NO_RULE;
  if (rule->kind == RULE_SIGNAL) {
    walk->was_interrupted = 1;
    walk->lacks_sp = 0;
    return read_stack(walk, general, (GENERAL_REGISTERS + 1) * sizeof(__u64),
                      general[SP] + SIGNAL_REGISTERS_AT)
               ? UNREADABLE_STACK
               : UNDER_WAY;
  }
  if (WALKS_32_BIT_CODE && rule->kind == RULE_32_BIT) return leave_32_bit_frame(walk, rule, cfa);
  if (rule->kind == RULE_IN_REGISTER) return leave_by_register(walk, rule, cfa);
  if (rule->kind == RULE_PLT) {
    cfa += ((walk->registers.pc % 16 + 16 - rule->detail) & 16) / 2;
  } else {
    const enum outcome outcome = switch_go_stacks(walk, rule);
    if (outcome != OUTCOMES) return outcome;
    cfa = general[SP] + rule->offset;
    if (HAS_LINK_REGISTER && !rule->return_at) return leave_by_register(walk, rule, cfa);
  }
  return leave_frame(walk, rule, cfa, cfa);
}

// For one more frame, which this counts.
INLINE int has_room(struct walk* walk) {
  return --walk->frames_left >= 0 && walk->trace.header.length <= TRACE_WORDS;
}

// `step` adds a frame, and moves to its caller. The verifier follows every path through every turn
// of a loop, so rare rules are kept out of the inner one: each ends a round.
INLINE enum outcome walk_frames(struct walk* walk, enum outcome (*step)(struct walk*), int frames) {
  enum { ROUNDS = 8 };
#pragma nounroll
  for (long round = 0; round < ROUNDS; ++round) {
    enum outcome outcome = UNDER_WAY;
#pragma nounroll
    for (long frame = 0; frame < frames / ROUNDS && outcome == UNDER_WAY; ++frame) {
      if (!has_room(walk)) return TOO_DEEP;
      outcome = step(walk);
    }
    if (outcome == HAS_RARE_RULE) outcome = step_by_rare_rule(walk);
    if (outcome != UNDER_WAY) return outcome;
  }
  return UNDER_WAY;
}

INLINE int go_on(void* context, struct walk* walk, enum outcome outcome) {
  return outcome == UNDER_WAY ? call_walker(context, walk, walk->process.stack_walker)
                              : finish(context, walk, outcome);
}

// The body of a program that walks the stack.
INLINE int walk_stack(void* context, enum outcome (*step)(struct walk*), int frames) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  return walk ? go_on(context, walk, walk_frames(walk, step, frames)) : 0;
}

// What stop_at_generated gives for code without a file, for which it leaves no frame.
#define IS_GENERATED (HAS_RARE_RULE + 1)

INLINE enum outcome stop_at_generated(struct walk* walk, const struct region* region) {
  if (region->rules) return follow_frame_pointer(walk);
  --walk->trace.header.length;
  return IS_GENERATED;
}

INLINE enum outcome follow_frame_pointer_in(struct walk* walk, const struct region* region) {
  return follow_frame_pointer(walk);
}
