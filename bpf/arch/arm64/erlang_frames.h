// Where an Erlang process's stack is on arm64.
//
// Compiled code stays on the scheduler's stack, at the place that x19 points to. x20 is the
// process's stack pointer, and x21 is the process.
#pragma once

#include "native.h"

// C code that may move the stack is given its pointer in the process, from which the caller loads
// it back soon after. A store that comes first is for a later call.
INLINE __u64 find_process_stack(struct walk* walk) {
  enum { SEARCHED_WORDS = 12, LOADS = 1 << 22 };
  enum {
    SINGLE = 0xf90002b4,  // str x20, [x21, #...]
    PAIR = 0xa90052b7,    // stp x23, x20, [x21, #...]
  };
  const __u32* code = (const __u32*)walk->scratch;
  bpf_probe_read_user(walk->scratch, SEARCHED_WORDS * sizeof(__u32), walk->registers.pc);
  __u64 first = 0;
#pragma unroll
  for (int at = 0; at < SEARCHED_WORDS; ++at) {
    const __u64 word = code[at];
    first += is_zero(first | ((word & 0xff8003ff) ^ SINGLE) * ((word & 0xff807fff) ^ PAIR)) * word;
  }
  const __u64* general = walk->registers.general;
  const __u64 index = choose(first >> 30, first >> 10 & 0xfff, (first >> 15 & 0x7f) + 1);
  return first & LOADS ? user_u64(general[X21] + index * sizeof(__u64)) : general[X20];
}

// A function pushes the link register as it starts, and pops it before a return or a tail call. A
// shared routine leaves it alone, or else makes a frame on the scheduler's stack.
INLINE __u64 find_hidden_caller(struct walk* walk, __u64 top) {
  enum { DEEPEST = 4096 };
  const __u64* general = walk->registers.general;
  if (general[X19] - general[FP] - 1 < DEEPEST) return stack_u64(walk, general[X19] - 8);
  return walk->was_interrupted ? general[LR] : 0;
}

// A module reaches shared routines through stubs, which count as part of its last function. Each
// puts an address in x14, and jumps there.
INLINE __u64 is_in_stub(struct walk* walk) {
  enum { LONGEST = 5, X14 = 14, JUMPS = 0xd61f0000 | X14 << 5 };
  const __u32* code = (const __u32*)walk->scratch;
  bpf_probe_read_user(walk->scratch, LONGEST * sizeof(__u32), walk->registers.pc);
  __u64 leads_to_jump = 0;
#pragma unroll
  for (int at = LONGEST - 1; at >= 0; --at)
    leads_to_jump =
        is_zero(code[at] ^ (__u32)JUMPS) | (leads_to_jump & is_zero(code[at] % 32 ^ X14));
  return leads_to_jump & walk->was_interrupted;
}
