// The state of one walk, which lives in a map so that it survives tail calls. That also keeps it
// out of the verifier's sight, so that paths meet again after every frame.
#pragma once

#include "helpers.h"
#include "protocol.h"

struct walk {
  struct registers registers;
  struct registers first_registers;
  struct process process;

  // The part of the stack that may be read, and how far away a stash's copy of it is.
  __u64 stack_start;
  __u64 stack_bytes;
  __u64 stash_distance;

  __u32 was_interrupted;  // Rather than in a call: every register is known.
  __s32 frames_left;
  __s32 calls_left;
  __u32 finisher;
  __u32 next_stash;
  __u32 call;      // The system call that the thread is in, if it is in one.
  __u32 missed;    // Samples of probes that found this taken.
  __u64 taken_ns;  // When a probe took this; 0 while it is free.
  __u32 lacks_sp;  // The last frame was left by its frame pointer, which does not tell its size.

  __u64 cursor[6];  // For a language's walker. It starts as zeroes.
  struct rule rare_rule;
  __u64 saved[SLOTS];
  __u64 scratch[64];
  struct trace trace;
};

// By CPU. A per-CPU map would not take a value this large.
MAP(walks, ARRAY, __u32, struct walk, 1);
MAP(programs, PROG_ARRAY, __u32, __u32, PROGRAM_SLOTS);

extern const volatile __u32 prints;
extern const volatile __u64 code_address_mask;  // Takes pointer authentication's signature off.

#define DEBUG_PRINT(text, ...)                                         \
  do {                                                                 \
    static const char format[] = text;                                 \
    if (prints) bpf_trace_printk(format, sizeof(format), __VA_ARGS__); \
  } while (0)

#define FACTS(walk, language) ((const struct language##_facts*)(walk)->process.facts)

// Each read gives zeroes if it fails. This one has no branch, for the verifier's sake.
INLINE long read_stack(const struct walk* walk, void* to, __u32 bytes, __u64 from) {
  const __u64 offset = from - walk->stack_start;
  __u64 is_inside = ~offset & (offset + bytes - 1 - walk->stack_bytes);
  barrier_var(is_inside);
  is_inside >>= 63;
  barrier_var(is_inside);
  return bpf_probe_read(to, bytes, (from + walk->stash_distance) * is_inside);
}

INLINE __u64 stack_u64(const struct walk* walk, __u64 address) {
  __u64 word;
  read_stack(walk, &word, sizeof word, address);
  return word;
}

INLINE __u64 user_u64(__u64 address) {
  __u64 word;
  bpf_probe_read_user(&word, sizeof word, address);
  return word;
}

INLINE __u32 user_u32(__u64 address) {
  __u32 half;
  bpf_probe_read_user(&half, sizeof half, address);
  return half;
}

INLINE __u8 user_u8(__u64 address) {
  __u8 byte;
  bpf_probe_read_user(&byte, sizeof byte, address);
  return byte;
}

// By the lowest bit of `which`, and without a branch.
INLINE __u64 choose(__u64 which, __u64 if_set, __u64 if_clear) {
  which &= 1;
  barrier_var(which);
  return if_clear + which * (if_set - if_clear);
}

// 1 or 0, without a branch.
INLINE __u64 is_zero(__u64 value) {
  __u64 sign = ~value & (value - 1);
  barrier_var(sign);
  sign >>= 63;
  barrier_var(sign);
  return sign;
}

// The index of the first word that lies in a range, or `count`. It has no branch either.
INLINE __u64 find_word(const __u64* words, int count, __u64 start, __u64 length) {
  __u64 index = 0;
#pragma unroll
  for (int at = count - 1; at >= 0; --at) {
    __u64 is_outside = (words[at] - start) | (length - 1 - (words[at] - start));
    barrier_var(is_outside);
    is_outside >>= 63;
    barrier_var(is_outside);
    index = (index + 1) * is_outside;
  }
  return index;
}

// Returns where its `count` further words go.
INLINE __u64* add_frame(struct walk* walk, enum frame_kind kind, __u64 address, __u64 count) {
  __u64 length = walk->trace.header.length;
  walk->trace.header.length = length + 1 + count;
  barrier_var(length);
  __u64* frame = &walk->trace.words[length % TRACE_ROOM];
  *frame = (__u64)kind << FRAME_KIND_SHIFT | count << FRAME_COUNT_SHIFT |
           (address & ((1ULL << FRAME_COUNT_SHIFT) - 1));
  return frame + 1;
}

INLINE int finish(void* context, struct walk* walk, enum outcome outcome) {
  walk->trace.header.outcome = outcome;
  bpf_tail_call(context, &programs, walk->finisher);
  return 0;
}

INLINE int call_walker(void* context, struct walk* walk, __u32 slot) {
  if (--walk->calls_left > 0) bpf_tail_call(context, &programs, slot);
  return finish(context, walk, TOO_DEEP);
}

// The body of a program that walks an interpreter's frames. `start` sets the cursor. It leaves
// most tail calls and a third of the trace to the stack's walker, which comes next.
INLINE int walk_heap(void* context, enum outcome (*start)(struct walk*),
                     enum outcome (*step)(struct walk*)) {
  enum { CALLS_FOR_THE_STACK = MOST_TAIL_CALLS - 10 };
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  struct trace_header* header = &walk->trace.header;
  if (header->heap_outcome != UNDER_WAY) header->heap_outcome = start(walk);
  barrier_var(header);
#pragma nounroll
  for (long frame = 0; frame < FRAMES_IN_A_CALL && header->heap_outcome == UNDER_WAY; ++frame)
    header->heap_outcome = header->length > TRACE_WORDS * 2 / 3 ? TOO_DEEP : step(walk);
  if (header->heap_outcome == UNDER_WAY) {
    if (walk->calls_left > CALLS_FOR_THE_STACK)
      return call_walker(context, walk, walk->process.heap_walker);
    header->heap_outcome = TOO_DEEP;
  }
  header->heap_length = header->length;
  header->has_walked_heap = 1;
  return call_walker(context, walk, walk->process.stack_walker);
}
