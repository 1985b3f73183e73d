// Walks the stack of an Erlang process under the BEAM's JIT.
//
// Compiled code runs on the process's own stack, which holds only terms and return addresses. A
// term never has 0 in its two tag bits and a return address always does, so the stack is scanned,
// as the garbage collector scans it, down to the address that ends the process.
//
// To call C, the code moves to the scheduler's stack, just below where rbx points. It leaves the
// process's stack pointer in rbp or in the process, and the instruction that will restore it says
// which.

#include "erlang.h"

#include "native.h"

enum { NEXT_WORD, LAST_RETURN, CALLEE };

INLINE void add_code(struct walk* walk, __u64 address) {
  *add_frame(walk, COMPILED_FRAME, address, 1) = user_u64(address);
}

INLINE __u64 is_zero(__u64 value) {
  __u64 sign = ~value & (value - 1);
  barrier_var(sign);
  sign >>= 63;
  barrier_var(sign);
  return sign;
}

// 0 if the code does not go back to a process's stack. It has no branch.
INLINE __u64 find_saved_stack(struct walk* walk) {
  enum { SEARCHED_BYTES = 48, FROM_BP = 0xec8948, FROM_PROCESS = 0x658b49 };
  const __u8* code = (const __u8*)walk->scratch;
  bpf_probe_read_user(walk->scratch, SEARCHED_BYTES + 4, walk->registers.pc);
  __u64 first = 0;
#pragma unroll
  for (int at = 0; at < SEARCHED_BYTES; ++at) {
    const __u64 start = code[at] | code[at + 1] << 8 | code[at + 2] << 16;
    first +=
        is_zero(first | (start ^ FROM_BP) * (start ^ FROM_PROCESS)) * (start << 8 | code[at + 3]);
  }
  if (first >> 8 == FROM_BP) return walk->registers.general[RBP];
  return first ? user_u64(walk->registers.general[R13] + (__u8)first) : 0;
}

INLINE enum outcome enter_process(struct walk* walk) {
  enum { NEAR_REGISTERS = 4096 };
  const struct erlang_facts* at = FACTS(walk, erlang);
  const __u64* general = walk->registers.general;
  if (walk->cursor[CALLEE] - at->scheduler_start < at->scheduler_bytes) return COMPLETE;
  add_code(walk, running_address(walk));
  const int has_left = general[RBX] - general[RSP] < NEAR_REGISTERS;
  const __u64 top = has_left ? find_saved_stack(walk) : general[RSP];
  if (!top) return UNREADABLE_RUNTIME;
  // The shared routines that cannot collect garbage are called from any address.
  const __u64 word = user_u64(top);
  __u32 index = walk->process.regions;
  if (word % 4 && search(&regions, &index, word >> MEMORY_PAGE_BITS, REGION_LEVELS) && index)
    add_code(walk, word - 1);
  walk->cursor[NEXT_WORD] = top;
  return UNDER_WAY;
}

// Moves to the next return address, or by a block of words that has none. A run of calls from one
// place counts once, as in Erlang's own stack traces.
INLINE enum outcome scan(struct walk* walk) {
  enum { BLOCK_WORDS = 32, BLOCK_BYTES = BLOCK_WORDS * 8, PAGE_BYTES = 1 << MEMORY_PAGE_BITS };
  enum { FRAME_BITS = 13 };  // A frame pointer, if there are any, leads no further up the stack.
  __u64* cursor = walk->cursor;
  const __u64 in_page = PAGE_BYTES - cursor[NEXT_WORD] % PAGE_BYTES;
  __u64 last_byte = choose(is_zero(in_page / BLOCK_BYTES), in_page, BLOCK_BYTES) - 1;
  barrier_var(last_byte);
  const __u64 bytes = last_byte % BLOCK_BYTES + 1;
  if (bpf_probe_read_user(walk->scratch, bytes, cursor[NEXT_WORD])) return UNREADABLE_RUNTIME;
  const __u64 last = cursor[LAST_RETURN];
  const __u64 next = cursor[NEXT_WORD];
  __u64 skipped = 0;
  __u64 is_skipping = 1;
#pragma unroll
  for (int at = 0; at < BLOCK_WORDS; ++at) {
    const __u64 word = walk->scratch[at];
    is_skipping &= word | word >> 1 | is_zero(word ^ last) | is_zero(word >> 16) |
                   is_zero((word - next) >> FRAME_BITS);
    skipped += is_skipping * 8;
  }
  if (skipped >= bytes) {
    cursor[NEXT_WORD] += bytes;
    ++walk->frames_left;
    return UNDER_WAY;
  }
  cursor[LAST_RETURN] = user_u64(cursor[NEXT_WORD] + skipped);
  cursor[NEXT_WORD] += skipped + 8;
  if (cursor[LAST_RETURN] == FACTS(walk, erlang)->process_exit) return COMPLETE;
  add_code(walk, cursor[LAST_RETURN] - 1);
  return UNDER_WAY;
}

// What a step by rules gives for compiled Erlang, which is then entered outside the loop.
#define IS_GENERATED (HAS_RARE_RULE + 1)

INLINE enum outcome step_without_rule(struct walk* walk, const struct region* region) {
  if (region->rules) return follow_frame_pointer(walk);
  --walk->trace.header.length;
  return IS_GENERATED;
}

INLINE enum outcome step_native(struct walk* walk) {
  const __u64 address = running_address(walk);
  const enum outcome outcome = step_by_rules(walk, step_without_rule);
  walk->cursor[CALLEE] = choose(outcome == IS_GENERATED, walk->cursor[CALLEE], address);
  return outcome;
}

SEC("perf_event") int walk_erlang(void* context) {
  enum { NATIVE_FRAMES = 48, SCANS = 80 };
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  if (!walk->cursor[NEXT_WORD]) {
    const enum outcome outcome = walk_frames(walk, step_native, NATIVE_FRAMES);
    return go_on(context, walk, outcome == IS_GENERATED ? enter_process(walk) : outcome);
  }
  enum outcome outcome = UNDER_WAY;
#pragma nounroll
  for (long each = 0; each < SCANS && outcome == UNDER_WAY; ++each)
    outcome = has_room(walk) ? scan(walk) : TOO_DEEP;
  return go_on(context, walk, outcome);
}
