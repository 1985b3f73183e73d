// The structs that the BPF unwinder and the profiler's C++ share.
//
// The profiler compiles each file's call frame information (CFI) to fixed-size rules, and loads
// them into maps with a table of each process's regions. A walk looks an address up in the regions,
// then in that file's rules, and applies the rule to get the caller's registers. Its result is a
// trace: a list of frames, and an outcome that says whether it is complete.
//
// A walker is one BPF program of a walk. A language may add two: a heap walker, for the frames that
// its interpreter keeps off the native stack, and a stack walker, for its JIT's frames on that
// stack. Its facts are the offsets and addresses that those need, which the profiler finds for each
// process.
#pragma once

#include <linux/types.h>

#ifdef __cplusplus
namespace skep::bpf {
#endif

#if defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "arch/arm64/machine.h"
#else
#include "arch/x86/machine.h"
#endif

// A table is a tree of pages. A row is a key above a value, which holds up to the next key.
enum {
  PAGE_ROWS = 256,
  ROW_VALUE_BITS = 24,
  ROW_KEY_BITS = 38,
  REGION_LEVELS = 2,  // From a page of memory to a region.
  RULE_LEVELS = 3,    // From an address in a file to a rule.
  MEMORY_PAGE_BITS = 12,
};

struct page {
  __u64 rows[PAGE_ROWS];
};

// An executable mapping of a process. Number 0 stands for none.
struct region {
  __u64 bias;          // From the file's addresses to the process's.
  __u32 rules;         // The root page; 0 if there is no file.
  __u32 awaits_rules;  // They are made when a walk first needs them.
};

// A register whose value is not known holds 0.
struct registers {
  __u64 general[GENERAL_REGISTERS];
  __u64 pc;
  __u64 thread_pointer;
};

// How to find a frame's caller. The CFA is DWARF's canonical frame address: the caller's stack
// pointer.
enum rule_kind {
  RULE_NONE,
  RULE_OFFSET,       // CFA = base + offset
  RULE_COMPUTED,     // CFA = base + offset + index * scale, and what the flags add.
  RULE_PLT,          // CFA = base + offset + (pc % 16 >= detail ? 8 : 0)
  RULE_IN_REGISTER,  // As RULE_OFFSET, but register `index` holds the return address.
  RULE_SIGNAL,       // Every register is in the context above the stack pointer.
  RULE_GO_STACK,     // As RULE_OFFSET, unless it has left its goroutine's stack.
  RULE_GO_CALLBACK,  // As RULE_OFFSET, on the stack of the C code that called it.
  RULE_32_BIT,       // As RULE_COMPUTED, in words of four bytes. Only the frame pointer is saved.
  RULE_UNKNOWN,      // The file has a rule that these cannot express.
  RULE_END,
};

enum rule_flag {
  CALLER_WAS_INTERRUPTED = 1,  // So its address is not that after a call.
  // These are for RULE_COMPUTED.
  CFA_IS_INDIRECT = 2,      // CFA = *(that sum) + detail
  SAVES_FROM_REGISTER = 4,  // `saves_at` is from register `saves_base`.
};

// A function saves the registers that it must keep side by side, so one read finds them all. Each
// has a slot: the index of its word in that read, or one of these.
enum { MOST_SAVED_WORDS = 14, SLOT_LOST = MOST_SAVED_WORDS, SLOT_UNCHANGED, SLOTS };

struct rule {
  __s32 offset;
  __s32 saves_at;  // This and `return_at` are from the CFA.
  __s32 return_at;
  __s16 detail;
  __u8 kind;
  __u8 flags;
  __u8 base, index, scale;
  __u8 saves_base;
  __u32 saved_words : 8;
 __u32 slots : 24;  // Four bits for each of CALLEE_SAVED_REGISTERS, from the lowest up.
};

// Slots of the program array. Languages' walkers are given those from FIRST_FREE_SLOT on.
enum { NATIVE_WALKER, SAMPLE_FINISHER, REQUEST_FINISHER, FIRST_FREE_SLOT, PROGRAM_SLOTS = 32 };

enum { FACT_WORDS = 32 };

struct process {
  __u32 regions;       // The root page.
  __u32 generation;    // Changes with every update.
  __u16 heap_walker;   // For frames that a runtime keeps off the stack; 0 if it has none.
  __u16 stack_walker;  // NATIVE_WALKER, or one that knows a runtime's compiled code too.
  __u16 is_go;
  __u16 has_hidden_frames;  // Which do not count against the user's limit.
  __s32 span_offset;        // These two are the tls_location of its threads' spans, or 0.
  __u32 span_module;
  __u64 facts[FACT_WORDS];  // The runtime's own struct.
};

struct go_facts {
  __s32 goroutine_at;  // From the thread pointer.
  __u32 thread_current_at;
  __u32 goroutine_labels_at;
  __u32 labels_are_list;    // Rather than a map.
  __u32 goroutine_link_at;  // Its saved link register.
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
  PARKED_CALLERS,
  NOT_64_BIT,
  OUTCOMES,
};

// A frame is a word of kind, count and address, and then that many more words.
enum frame_kind {
  NATIVE_FRAME,
  COMPILED_FRAME,  // A runtime's, on the native stack.
  HEAP_FRAME,      // An interpreter's, which is not on the native stack.
  HEAP_ENTRY,      // The heap frames since the last of these were run by one native frame.
  LABEL_TEXT,      // Its address is its length. Names and values take turns.
  GUESSED_CALLER,  // The last frame had no rule, and no runtime's walker was there to know it.
};

enum { FRAME_COUNT_SHIFT = 48, FRAME_KIND_SHIFT = 56, MOST_FRAME_WORDS = 32 };

// The others are numbered for each run.
enum event { ON_CPU, OFF_CPU, EVENTS = 16 };

// The processes that a probe is for.
enum scope { EVERY_PROCESS, FAMILY, CGROUP };

enum {
  TRACE_WORDS = 7000,  // With the kernel's frames, a record must stay below 64 KiB.
  TRACE_ROOM = 8192,   // A power of two, so that a mask bounds an index.
  FRAMES_IN_A_CALL = 80,
  MOST_TAIL_CALLS = 32,
  MOST_FRAMES = (MOST_TAIL_CALLS - 2) * (int)FRAMES_IN_A_CALL,
};

// The start of OpenTelemetry's thread context record.
struct span {
  __u8 trace_id[16];
  __u8 span_id[8];
  __u8 is_valid;  // 1, except while it is being changed.
  __u8 unused[3];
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
  __u32 tid;
  struct span span;
  __u16 missed;       // Samples that were dropped since the last.
  __u8 is_lock;       // The wait is on a futex.
  __u8 is_wait_end;   // This is no trace, but starts a struct wait_end.
  __u64 weight;       // A wait's stride, or an allocation's bytes.
  __u64 subject;      // A wait's site, or an allocation's address.
  __u64 fingerprint;  // Of a stack whose walk has failed, or 0.
  __u64 serial;       // Tells an allocation from others at its address.
};

// A thread's last wait. See waits.h.
struct wait {
  __u64 since_ns;
  __u64 runtime_ns;  // The thread's CPU time then.
  __u64 site;        // 0 if it is not waiting.
  __u64 stride;      // How many short waits it stands for; 0 if it was not unwound.
};

enum { LONG_WAIT_NS = 1000000 };

struct wait_end {
  struct trace_header header;
  struct wait wait;
  __u64 waited_ns;
};

struct allocation {
  __u64 pid;
  __u64 address;
};

// Frames run from the innermost outwards.
struct trace {
  struct trace_header header;
  __u64 words[TRACE_ROOM + (int)MOST_FRAME_WORDS];
};

// A stash is a copy of a stack, which waits in a map until the unwind tables for it are loaded.
// Small ones are numbered first.
enum { SMALL_STASHES = 512, SMALL_STASH_PAGES = 5, LARGE_STASHES = 48, LARGE_STASH_PAGES = 33 };

struct stash {
  struct registers registers;
  __u64 start;
  __u64 bytes;  // They follow this.
};

// For this long, a stash stands for other stacks with its fingerprint.
enum { FINGERPRINT_LIFE_NS = 250000000 };

// Asks for one walk: of a stash, or from these registers.
struct request {
  struct registers registers;
  __u64 stack_start;
  __u64 stack_bytes;  // 0 for no bound.
  __u32 pid;          // 0 once it has been taken.
  __u16 stash;
  __u8 event;
  __u8 is_native_only;  // Native code alone, without any runtime's walker.
};

#ifdef __cplusplus
}  // namespace skep::bpf
#endif
