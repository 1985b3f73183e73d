// Where walks start and end.
//
// In the kernel, an event starts a walk: on_clock for CPU time, and the entries of waits.h,
// probes.h and allocations.h for the rest. The entry finds the user registers, and tail-calls the
// process's walkers. finish_sample then writes the trace to a perf buffer. If the walk failed, the
// tables may just be behind the process, so it also stashes a copy of the stack, for the profiler
// to have walked again.
//
// on_request starts a walk that the profiler asks for: of a stash, or, on our own JIT, from the
// registers of a sampled thread. Its trace goes back through a map in the kernel (finish_request),
// and through a helper on our JIT (hand_over_trace).

#include <linux/bpf_perf_event.h>

#include "saved_registers.h"
#include "thread_local.h"
#include "walk.h"

const volatile __u32 prints = 0;
const volatile __u64 code_address_mask = ~0ULL;
const volatile __u64 period_ns = 0;
// A tracepoint's program hides the event from other tracers unless it returns 1.
const volatile __u32 keeps_events = 0;
const volatile __u32 small_stashes_made = SMALL_STASHES;
const volatile __u32 large_stashes_made = LARGE_STASHES;
const volatile __u32 most_frames[EVENTS] = {};

struct stashed {
  __u64 fingerprint;
  __u64 since_ns;
  __u64 copies;
};

enum { STASHED_STACKS = 1024 };

MAP(stashed_stacks, ARRAY, __u32, struct stashed, STASHED_STACKS);
MAP(processes, HASH, __u32, struct process, 1);
MAP(outputs, PERF_EVENT_ARRAY, __u32, __u32, 1);  // By CPU, and then by event.
MAP(small_stashes, ARRAY, __u32,
    __u8[sizeof(struct stash) + (SMALL_STASH_PAGES << MEMORY_PAGE_BITS)], 1);
MAP(large_stashes, ARRAY, __u32,
    __u8[sizeof(struct stash) + (LARGE_STASH_PAGES << MEMORY_PAGE_BITS)], 1);
MAP(taken_stashes, HASH, __u32, __u32, SMALL_STASHES + LARGE_STASHES);
MAP(clocks, PERCPU_ARRAY, __u32, __u64, 1);  // The time since the last sample.
MAP(requests, ARRAY, __u32, struct request, 1);
MAP(replies, ARRAY, __u32, struct trace, 1);

enum { PAGE_BYTES = 4096 };

INLINE struct walk* begin(__u32 pid, enum event event, __u32 finisher) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  walk->trace.header = (struct trace_header){.pid = pid, .event = event, .heap_outcome = COMPLETE};
  __builtin_memset(walk->cursor, 0, sizeof walk->cursor);
  walk->stack_start = walk->stash_distance = 0;
  walk->stack_bytes = 1ULL << USER_ADDRESS_BITS;
  walk->was_interrupted = 1;
  walk->call = -1;
  walk->lacks_sp = 0;
  walk->frames_left = most_frames[event];
  walk->calls_left = MOST_TAIL_CALLS;
  walk->finisher = finisher;
  return walk;
}

INLINE void read_span(struct walk* walk) {
  const struct tls_location place = {walk->process.span_offset, walk->process.span_module};
  struct span* span = &walk->trace.header.span;
  if (!place.offset && !place.module) return;
  bpf_probe_read_user(span, sizeof *span, tls_u64(walk, &place));
  if (span->is_valid != 1) *span = (struct span){};
}

INLINE int start(void* context, struct walk* walk, int is_native_only) {
  enum { HIDDEN_FOR_EACH_FRAME = 8 };
  const struct process* process = find(&processes, walk->trace.header.pid);
  if (!process) return finish(context, walk, UNKNOWN_PROCESS);
  walk->process = *process;
  walk->trace.header.generation = walk->process.generation;
  if (walk->process.has_hidden_frames) walk->frames_left *= HIDDEN_FOR_EACH_FRAME;
  if (is_native_only) {
    walk->process.is_go = walk->process.heap_walker = 0;
    walk->process.stack_walker = NATIVE_WALKER;
  } else {
    read_span(walk);
  }
  return call_walker(context, walk, walk->process.heap_walker ?: walk->process.stack_walker);
}

// For the running thread. Null if that is a CPU's idle one.
INLINE struct walk* begin_here(enum event event) {
  const __u64 ids = bpf_get_current_pid_tgid();
  struct walk* walk = ids >> 32 ? begin(ids >> 32, event, SAMPLE_FINISHER) : 0;
  if (walk) walk->trace.header.tid = ids;
  return walk;
}

// `outcome` is that of loading the user's registers.
INLINE int walk_from_here(void* context, struct walk* walk, enum outcome outcome) {
  bpf_get_current_comm(walk->trace.header.thread_name, sizeof walk->trace.header.thread_name);
  if (outcome != UNDER_WAY) return finish(context, walk, outcome);
  walk->first_registers = walk->registers;
  return start(context, walk, 0);
}

INLINE int take_sample(bpf_user_pt_regs_t* context, enum event event) {
  struct walk* walk = begin_here(event);
  return walk ? walk_from_here(context, walk, load_user_registers(walk, context)) : 0;
}

#define ODD_NUMBER 0x9e3779b97f4a7c15

// A hash of some words of the stack. Small numbers are left out: they are no addresses, and often
// change.
INLINE __u64 hash_addresses(struct walk* walk, __u64 start, int words) {
  __u64 hash = 0;
  bpf_probe_read_user(walk->scratch, words * sizeof(__u64), start);
#pragma unroll
  for (int at = 0; at < words; ++at) {
    __s64 is_large = -(__s64)(walk->scratch[at] >> 32);
    barrier_var(is_large);
    is_large >>= 63;
    barrier_var(is_large);
    hash += (walk->scratch[at] & is_large) * (2 * at + 1);
  }
  return hash;
}

// Nearly always the same just for one thread's samples with the same innermost frames. Never 0.
INLINE __u64 find_site(struct walk* walk, const struct registers* registers, int words) {
  const __u64 place = bpf_get_current_pid_tgid() * ODD_NUMBER + registers->general[SP];
  const __u64 site = place * ODD_NUMBER + registers->pc;
  return (site + hash_addresses(walk, registers->general[SP], words)) * ODD_NUMBER | 1;
}

#include "allocations.h"
#include "probes.h"
#include "waits.h"

// A clock may tick several times in a period, so that short tasks see some ticks.
SEC("perf_event") int on_clock(struct bpf_perf_event_data* context) {
  __u64* elapsed_ns = find(&clocks, 0);
  if (!elapsed_ns) return 0;
  *elapsed_ns += context->sample_period;
  if (*elapsed_ns < period_ns) return 0;
  *elapsed_ns %= period_ns;
  return take_sample(&context->regs, ON_CPU);
}

INLINE struct stash* find_stash(__u32 index) {
  return find(&small_stashes, index) ?: find(&large_stashes, index - SMALL_STASHES);
}

INLINE int take_stash(struct walk* walk, __u32 first, __u32 count) {
#pragma unroll
  for (int attempt = 0; attempt < 4; ++attempt) {
    // A walk of another type of program may be counting through the same ones.
    const __u32 next = attempt ? bpf_get_prandom_u32() : walk->next_stash++;
    const __u32 index = first + (next + bpf_get_smp_processor_id() * (count / 3)) % count;
    if (bpf_map_update_elem(&taken_stashes, &index, &index, BPF_NOEXIST)) continue;
    walk->trace.header.stash = index + 1;
    return 1;
  }
  return 0;
}

INLINE void fill_stash(const struct walk* walk, struct stash* stash, __u64 start, int pages) {
  if (!stash) return;
  *stash = (struct stash){walk->first_registers, start};
#pragma unroll
  for (int page = 0; page < pages; ++page) {
    const long failed = bpf_probe_read_user((__u8*)(stash + 1) + page * PAGE_BYTES, PAGE_BYTES,
                                            start + page * PAGE_BYTES);
    // The first two pages may not have been touched yet.
    if (failed && page > 1) return;
    stash->bytes += PAGE_BYTES;
  }
}

// The tables may be behind the process, so the profiler gets a second chance at this stack.
INLINE void stash_stack(struct walk* walk) {
  const __u64 start = (walk->first_registers.general[SP] - RED_ZONE) & -PAGE_BYTES;
  const int is_large =
      !bpf_probe_read_user(walk->scratch, 1, start + SMALL_STASH_PAGES * PAGE_BYTES);
  const struct trace_header* header = &walk->trace.header;
  if (is_large && take_stash(walk, SMALL_STASHES, large_stashes_made)) {
    fill_stash(walk, find(&large_stashes, header->stash - 1 - SMALL_STASHES), start,
               LARGE_STASH_PAGES);
  } else if (take_stash(walk, 0, small_stashes_made)) {
    fill_stash(walk, find(&small_stashes, header->stash - 1), start, SMALL_STASH_PAGES);
  }
}

INLINE struct stashed* find_stashed(const struct trace_header* header) {
  return find(&stashed_stacks, (header->fingerprint >> 40) % STASHED_STACKS);
}

// Events can come by the thousand before the first tables are made, and use up the stashes. Most
// repeat one stack, so they get a fingerprint of it, and only the first few of each are stashed.
INLINE int needs_stash(struct walk* walk) {
  enum { WORDS = 64, BYTES = WORDS * sizeof(__u64), PARTS = 8, COPIES = 2 };
  struct trace_header* header = &walk->trace.header;
  if (header->event == ON_CPU) return 1;
  const __u64 start = walk->first_registers.general[SP] & -BYTES;
  // Each event has its own depth.
  __u64 hash = find_site(walk, &walk->first_registers, WORDS) + header->event;
#pragma nounroll
  for (__u64 part = 1; part <= PARTS; ++part)
    hash = (hash + hash_addresses(walk, start + part * BYTES, WORDS)) * ODD_NUMBER;
  header->fingerprint = hash;
  struct stashed* stashed = find_stashed(header);
  const __u64 now_ns = bpf_ktime_get_ns();
  if (!stashed) return 1;
  if (stashed->fingerprint != hash || now_ns - stashed->since_ns > FINGERPRINT_LIFE_NS)
    *stashed = (struct stashed){hash, now_ns};
  return stashed->copies < COPIES;
}

INLINE __u64 trace_bytes(const struct walk* walk) {
  __u64 length = walk->trace.header.length;
  barrier_var(length);
  return sizeof(struct trace_header) + length % TRACE_ROOM * sizeof(__u64);
}

SEC("perf_event") int finish_sample(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  struct trace_header* header = &walk->trace.header;
  header->missed = walk->missed;
  walk->missed = 0;
  if (header->outcome > TOO_DEEP && header->outcome != NOT_64_BIT && needs_stash(walk)) {
    stash_stack(walk);
    struct stashed* stashed = find_stashed(header);
    if (stashed && header->stash && header->fingerprint) ++stashed->copies;
  }
  const __u32 slot = bpf_get_smp_processor_id() * EVENTS + header->event;
  if (bpf_perf_event_output(context, &outputs, slot, &walk->trace, trace_bytes(walk)) &&
      header->stash) {
    const __u32 index = header->stash - 1;
    bpf_map_delete_elem(&taken_stashes, &index);
  }
  walk->taken_ns = 0;
  return keeps_events;
}

SEC("perf_event") int on_request(void* context) {
  struct request* request = find(&requests, 0);
  if (!request || !request->pid) return 0;
  struct walk* walk = begin(request->pid, request->event % EVENTS, REQUEST_FINISHER);
  request->pid = 0;
  if (!walk) return 0;
  const struct stash* stash = find_stash(request->stash - 1);
  if (stash) {
    request->registers = stash->registers;
    walk->stack_start = stash->start;
    walk->stack_bytes = stash->bytes;
    walk->stash_distance = (__u64)(stash + 1);
    asm volatile("" ::: "memory");  // Read back from a map, it is a number and no pointer.
    walk->stash_distance -= stash->start;
  } else if (request->stack_bytes) {
    walk->stack_start = request->stack_start;
    walk->stack_bytes = request->stack_bytes;
  }
  walk->registers = request->registers;
  // A stash has no heap, and in the kernel the memory at hand would be the profiler's own.
  return start(context, walk, request->is_native_only || stash);
}

SEC("perf_event") int finish_request(void* context) {
  const struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  struct trace* reply = find(&replies, 0);
  if (walk && reply) bpf_probe_read_kernel(reply, trace_bytes(walk), (__u64)&walk->trace);
  return 0;
}

SEC("perf_event") int hand_over_trace(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (walk) bpf_perf_event_output(context, &outputs, 0, &walk->trace, trace_bytes(walk));
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
