// Where walks start and end.
//
// In the kernel, a perf event starts a walk: on_clock for CPU time, on_switch for blocked time. The
// entry finds the user registers, and tail-calls the process's walkers. finish_sample then writes
// the trace to a perf buffer. If the walk failed, the tables may just be behind the process, so it
// also stashes a copy of the stack, for the profiler to have walked again.
//
// on_request starts a walk that the profiler asks for: of a stash, or, on our own JIT, from the
// registers of a sampled thread. Its trace goes back through a map in the kernel (finish_request),
// and through a helper on our JIT (hand_over_trace).

#include <linux/bpf_perf_event.h>

#include "saved_registers.h"
#include "walk.h"

const volatile __u32 prints = 0;
const volatile __u64 code_address_mask = ~0ULL;
const volatile __u64 period_ns = 0;
const volatile __u32 small_stashes_made = SMALL_STASHES;
const volatile __u32 large_stashes_made = LARGE_STASHES;
const volatile __u32 most_frames[EVENTS] = {};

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
  walk->lacks_sp = 0;
  walk->frames_left = most_frames[event];
  walk->calls_left = MOST_TAIL_CALLS;
  walk->finisher = finisher;
  return walk;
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
  }
  return call_walker(context, walk, walk->process.heap_walker ?: walk->process.stack_walker);
}

INLINE int take_sample(bpf_user_pt_regs_t* context, enum event event) {
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  struct walk* walk = pid ? begin(pid, event, SAMPLE_FINISHER) : 0;
  if (!walk) return 0;
  bpf_get_current_comm(walk->trace.header.thread_name, sizeof walk->trace.header.thread_name);
  const enum outcome outcome = load_user_registers(walk, context);
  if (outcome != UNDER_WAY) return finish(context, walk, outcome);
  walk->first_registers = walk->registers;
  return start(context, walk, 0);
}

// A clock may tick several times in a period, so that short tasks see some ticks.
SEC("perf_event") int on_clock(struct bpf_perf_event_data* context) {
  __u64* elapsed_ns = find(&clocks, 0);
  if (!elapsed_ns) return 0;
  *elapsed_ns += context->sample_period;
  if (*elapsed_ns < period_ns) return 0;
  *elapsed_ns %= period_ns;
  return take_sample(&context->regs, ON_CPU);
}

SEC("perf_event") int on_switch(bpf_user_pt_regs_t* context) {
  return take_sample(context, OFF_CPU);
}

INLINE struct stash* find_stash(__u32 index) {
  return find(&small_stashes, index) ?: find(&large_stashes, index - SMALL_STASHES);
}

INLINE int take_stash(struct walk* walk, __u32 first, __u32 count) {
#pragma unroll
  for (int attempt = 0; attempt < 3; ++attempt) {
    const __u32 index =
        first + (walk->next_stash++ + bpf_get_smp_processor_id() * (count / 3)) % count;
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

INLINE __u64 trace_bytes(const struct walk* walk) {
  __u64 length = walk->trace.header.length;
  barrier_var(length);
  return sizeof(struct trace_header) + length % TRACE_ROOM * sizeof(__u64);
}

SEC("perf_event") int finish_sample(void* context) {
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  if (!walk) return 0;
  struct trace_header* header = &walk->trace.header;
  if (header->outcome == NO_USER_STACK && header->event == OFF_CPU) return 0;
  if (header->outcome > TOO_DEEP && header->outcome != NOT_64_BIT) stash_stack(walk);
  const __u32 slot = bpf_get_smp_processor_id() * EVENTS + header->event;
  if (bpf_perf_event_output(context, &outputs, slot, &walk->trace, trace_bytes(walk)) &&
      header->stash) {
    const __u32 index = header->stash - 1;
    bpf_map_delete_elem(&taken_stashes, &index);
  }
  return 0;
}

SEC("perf_event") int on_request(void* context) {
  struct request* request = find(&requests, 0);
  if (!request || !request->pid) return 0;
  struct walk* walk = request->event == OFF_CPU ? begin(request->pid, OFF_CPU, REQUEST_FINISHER)
                                                : begin(request->pid, ON_CPU, REQUEST_FINISHER);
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
