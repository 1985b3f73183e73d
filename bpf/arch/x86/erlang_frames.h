// Where an Erlang process's stack is on x86-64.
//
// Compiled code runs on that stack. To call C, it moves to the scheduler's, just below where rbx
// points. It leaves the process's stack pointer in rbp or in the process, and the instruction that
// will restore it says which.
#pragma once

#include "native.h"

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

INLINE __u64 find_process_stack(struct walk* walk) {
  enum { NEAR_REGISTERS = 4096 };
  const __u64* general = walk->registers.general;
  return general[RBX] - general[RSP] < NEAR_REGISTERS ? find_saved_stack(walk) : general[RSP];
}

// The shared routines that cannot collect garbage are called from any address, aligned or not.
INLINE __u64 find_hidden_caller(struct walk* walk, __u64 top) {
  const __u64 word = user_u64(top);
  __u32 index = walk->process.regions;
  const int is_code =
      word % 4 && search(&regions, &index, word >> MEMORY_PAGE_BITS, REGION_LEVELS) && index;
  return is_code ? word : 0;
}

// A module's stubs lie beyond its last function, and so have no name anyway.
INLINE __u64 is_in_stub(struct walk* walk) { return 0; }
