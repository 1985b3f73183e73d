// Walks the stack of an Erlang process under the BEAM's JIT.
//
// A process has a stack of its own, which holds only terms and return addresses. A term never has 0
// in its two tag bits and a return address always does, so the stack is scanned, as the garbage
// collector scans it, down to the address that ends the process.

#include "erlang.h"

#include "erlang_frames.h"

enum { NEXT_WORD, LAST_RETURN, CALLEE };

enum { BLOCK_WORDS = 32 };

// Reads the stack's next words, up to the end of their page. Returns their size, or 0.
INLINE __u64 read_block(struct walk* walk) {
  enum { BLOCK_BYTES = BLOCK_WORDS * 8, PAGE_BYTES = 1 << MEMORY_PAGE_BITS };
  const __u64 in_page = PAGE_BYTES - walk->cursor[NEXT_WORD] % PAGE_BYTES;
  __u64 last_byte = choose(is_zero(in_page / BLOCK_BYTES), in_page, BLOCK_BYTES) - 1;
  barrier_var(last_byte);
  const __u64 bytes = last_byte % BLOCK_BYTES + 1;
  return bpf_probe_read_user(walk->scratch, bytes, walk->cursor[NEXT_WORD]) ? 0 : bytes;
}

// The bytes of that block that come before a return address. A run of calls from one place counts
// once, as in Erlang's own stack traces.
INLINE __u64 measure_skipped(const struct walk* walk) {
  enum { FRAME_BITS = 13 };  // A frame pointer, if there are any, leads no further up the stack.
  const __u64* cursor = walk->cursor;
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
  return skipped;
}

// The innermost frame may come with a caller that the scan would not find.
INLINE enum outcome enter_process(struct walk* walk) {
  const struct erlang_facts* at = FACTS(walk, erlang);
  if (walk->cursor[CALLEE] - at->scheduler_start < at->scheduler_bytes) return COMPLETE;
  const __u64 top = find_process_stack(walk);
  const __u64 caller = find_hidden_caller(walk, top);
  walk->cursor[NEXT_WORD] = top;
  const __u64 bytes = read_block(walk);
  const __u64 first = user_u64(top + measure_skipped(walk));
  __u64* words =
      add_frame(walk, COMPILED_FRAME, choose(is_in_stub(walk), 0, running_address(walk)), 2);
  words[0] = user_u64(running_address(walk));
  words[1] = choose(is_zero(caller ^ first), 0, caller);
  if (!bytes) return UNREADABLE_RUNTIME;
  return caller == at->process_exit ? COMPLETE : UNDER_WAY;
}

// Moves to the next return address, or by a block of words that has none.
INLINE enum outcome scan(struct walk* walk) {
  __u64* cursor = walk->cursor;
  const __u64 bytes = read_block(walk);
  if (!bytes) return UNREADABLE_RUNTIME;
  const __u64 skipped = measure_skipped(walk);
  if (skipped >= bytes) {
    cursor[NEXT_WORD] += bytes;
    ++walk->frames_left;
    return UNDER_WAY;
  }
  cursor[LAST_RETURN] = user_u64(cursor[NEXT_WORD] + skipped);
  cursor[NEXT_WORD] += skipped + 8;
  if (cursor[LAST_RETURN] == FACTS(walk, erlang)->process_exit) return COMPLETE;
  const __u64 call = cursor[LAST_RETURN] - 1;
  *add_frame(walk, COMPILED_FRAME, call, 1) = user_u64(call);
  return UNDER_WAY;
}

// Compiled Erlang is entered outside the loop.
INLINE enum outcome step_native(struct walk* walk) {
  const __u64 address = running_address(walk);
  const enum outcome outcome = step_by_rules(walk, stop_at_generated);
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
