// What the unwinder and the profiler's C++ tell each other.
#pragma once

#include <linux/types.h>

#ifdef __cplusplus
namespace skep::bpf {
#endif

// A table is a tree of pages. A row is a key above a value, which holds up to the next key.
enum {
  PAGE_ROWS = 256,
  ROW_VALUE_BITS = 24,
  ROW_KEY_BITS = 38,
  REGION_LEVELS = 2,  // From a page of memory to a region.
  RULE_LEVELS = 3,    // From an address in a file to a rule.
  MEMORY_PAGE_BITS = 12,
  USER_ADDRESS_BITS = 47,
};

struct page {
  __u64 rows[PAGE_ROWS];
};

// Code in a process. Number 0 stands for none.
struct region {
  __u64 bias;          // From the file's addresses to the process's.
  __u32 rules;         // The top page; 0 if there is no file.
  __u32 awaits_rules;  // They are made when a walk first needs them.
};

// In the order that a signal frame has.
enum {
  R8,
  R9,
  R10,
  R11,
  R12,
  R13,
  R14,
  R15,
  RDI,
  RSI,
  RBP,
  RBX,
  RDX,
  RAX,
  RCX,
  RSP,
  GENERAL_REGISTERS
};

// A register whose value is not known holds 0.
struct registers {
  __u64 general[GENERAL_REGISTERS];
  __u64 pc;
  __u64 thread_pointer;
};

// How to find a frame's caller. "Top" is DWARF's canonical frame address.
enum rule_kind {
  RULE_NONE,
  RULE_OFFSET,       // top = base + offset
  RULE_INDIRECT,     // top = *(base + offset) + detail
  RULE_PLT,          // top = base + offset + (pc % 16 >= detail ? 8 : 0)
  RULE_IN_REGISTER,  // As RULE_OFFSET, but register `detail` holds the return address.
  RULE_SIGNAL,       // Every register is in the context at the stack pointer.
  RULE_GO_STACK,     // As RULE_OFFSET, unless it has left its goroutine's stack.
  RULE_END,
};

enum rule_flag {
  NEEDS_SCRATCH_REGISTER = 1,  // One that calls do not keep.
  BP_AT_BP = 2,  // With RULE_INDIRECT: `bp_at` is from 8 bytes above the frame pointer.
  CALLER_WAS_INTERRUPTED = 4,  // So its address is not that after a call.
};

struct rule {
  __s32 offset;
  __s16 detail;
  __s16 return_at;  // These three are from the top; 0 if the register has not changed.
  __s16 bp_at;
  __s16 bx_at;
  __u8 kind;
  __u8 base;
  __u16 flags;
};

// Slots of the program array. Languages' walkers are given those from FIRST_FREE_SLOT on.
enum { NATIVE_WALKER, SAMPLE_FINISHER, REQUEST_FINISHER, FIRST_FREE_SLOT, PROGRAM_SLOTS = 32 };

enum { FACT_WORDS = 32 };

struct process {
  __u32 regions;       // The top page.
  __u32 generation;    // Changes with every update.
  __u16 heap_walker;   // For frames that a runtime keeps off the stack; 0 if it has none.
  __u16 stack_walker;  // NATIVE_WALKER, or one that knows a runtime's compiled code too.
  __u16 is_go;
  __u16 has_hidden_frames;  // Which do not count against the user's limit.
  __u64 facts[FACT_WORDS];  // The runtime's own struct.
};

struct go_facts {
  __s32 goroutine_at;  // From the thread pointer.
  __u32 thread_current_at;
  __u32 goroutine_labels_at;
  __u32 labels_are_list;  // Rather than a map.
};

enum outcome {
  UNDER_WAY,
  COMPLETE,
  NO_USER_STACK,
  TOO_DEEP,
  UNKNOWN_PROCESS,
  UNKNOWN_CODE,
  AWAITS_RULES,
  NO_RULE,
  LOST_REGISTER,
  UNREADABLE_STACK,
  UNREADABLE_RUNTIME,
  NOT_64_BIT,
  OUTCOMES,
};

// A frame is a word of kind, count and address, and then that many more words.
enum frame_kind {
  NATIVE_FRAME,
  COMPILED_FRAME,  // A runtime's, on the stack.
  HEAP_FRAME,      // An interpreter's.
  HEAP_ENTRY,      // The heap frames since the last of these were run by one native frame.
  LABEL_TEXT,      // Its address is its length. Names and values take turns.
};

enum { FRAME_COUNT_SHIFT = 48, FRAME_KIND_SHIFT = 56, MOST_FRAME_WORDS = 32 };

enum event { ON_CPU, OFF_CPU, EVENTS };

enum {
  TRACE_WORDS = 7000,  // With the kernel's frames, a record must stay below 64 KiB.
  TRACE_ROOM = 8192,   // A power of two, so that a mask bounds an index.
  FRAMES_IN_A_CALL = 80,
  MOST_TAIL_CALLS = 32,
  MOST_FRAMES = (MOST_TAIL_CALLS - 2) * (int)FRAMES_IN_A_CALL,
};

struct trace_header {
  char thread_name[16];
  __u32 pid;         // In the first namespace.
  __u32 generation;  // Of the process, or 0.
  __u32 length;      // In words.
  __u16 stash;       // One more than its index, or 0.
  __u8 event;
  __u8 outcome;
  __u8 heap_outcome;
  __u8 is_ending;  // In an exec or an exit, where the stack may have gone already.
  __u16 has_walked_heap;
  __u32 heap_length;  // The first words, which are the heap walker's.
};

// Frames run from the innermost outwards.
struct trace {
  struct trace_header header;
  __u64 words[TRACE_ROOM + (int)MOST_FRAME_WORDS];
};

// A stack that waits in the kernel until the tables for it are there. Small ones are numbered
// first.
enum { SMALL_STASHES = 512, SMALL_STASH_PAGES = 5, LARGE_STASHES = 48, LARGE_STASH_PAGES = 33 };

struct stash {
  struct registers registers;
  __u64 start;
  __u64 bytes;  // They follow this.
};

// Asks for one walk: of a stash, or from these registers.
struct request {
  struct registers registers;
  __u32 pid;  // 0 once it has been taken.
  __u16 stash;
  __u16 event;
};

#ifdef __cplusplus
}  // namespace skep::bpf
#endif
