#pragma once

#include <linux/types.h>

// A frame is its address, and the code there, which tells it from later code at that address. The
// innermost has one more word: 0, or a return address that is its caller's if it is in another
// function.
struct erlang_facts {
  __u64 scheduler_start, scheduler_bytes;  // The function that chooses the next process.
  __u64 process_exit;                      // What every process's first function returns to.
};
