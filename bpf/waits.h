// Samples waits, as their threads leave the CPU. Only entries.bpf.c may include this.
//
// At first every wait is unwound, and perf's switch records tell when it ends. That is exact, but
// costs several times what a switch does. So when switches are many, the profiler sets
// `thins_waits` and closes those records.
//
// From then on a wait is timed here, when its thread next leaves the CPU or sees a clock tick: it
// took the time since it began, less the CPU time that the thread has had. And at a site where a
// thread waits often, only one wait in `stride` is unwound, which stands for that many. The stride
// depends only on earlier waits, so the estimate has no bias.
//
// One long wait among many short ones would be either missed or counted many times. So a long one
// always counts once, and if it was not unwound it gets its site's last stack. A site is a thread,
// its stack pointer and program counter, and the addresses near the top of its stack.
#pragma once

const volatile __u32 wants_only_locks = 0;

// Offsets in struct task_struct; 0 on a kernel without BTF, where waits are never thinned.
const volatile __u32 task_state_at = 0;
const volatile __u32 task_runtime_at = 0;

struct wait_site {
  __u64 site;
  __u64 window;
  __u32 waits, waits_before;  // In this window and the last.
};

enum { WAIT_SITES = 4096, SITE_WORDS = 24 };

MAP(thins_waits, ARRAY, __u32, __u32, 1);
MAP(waits, LRU_HASH, __u32, struct wait, 1 << 15);  // By thread.
MAP(wait_sites, ARRAY, __u32, struct wait_site, WAIT_SITES);

INLINE int is_thinning(void) {
  const __u32* thins = find(&thins_waits, 0);
  return thins && *thins;
}

INLINE void tell_of_end(void* context, const struct wait* wait, __u64 waited_ns) {
  const struct wait_end end = {.header = {.event = OFF_CPU, .is_wait_end = 1}, *wait, waited_ns};
  bpf_perf_event_output(context, &outputs, bpf_get_smp_processor_id() * EVENTS + OFF_CPU,
                        (void*)&end, sizeof end);
}

// Ends the running thread's last wait, and returns its entry, ready for the next.
INLINE struct wait* end_wait(void* context) {
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u64 now_ns = bpf_ktime_get_ns();
  const __u64 runtime_ns = task_u64(task_runtime_at);
  struct wait* wait = find(&waits, tid);
  if (!wait) {
    // The profiler may know of a wait from before the run.
    const struct wait first = {.since_ns = now_ns, .runtime_ns = runtime_ns};
    if (is_thinning()) tell_of_end(context, &first, 0);
    bpf_map_update_elem(&waits, &tid, &first, BPF_ANY);
    return find(&waits, tid);
  }
  const __s64 waited_ns = now_ns - wait->since_ns - (runtime_ns - wait->runtime_ns);
  if (wait->site && runtime_ns >= wait->runtime_ns && (wait->stride || waited_ns >= LONG_WAIT_NS) &&
      is_thinning())
    tell_of_end(context, wait, waited_ns > 0 ? waited_ns : 0);
  *wait = (struct wait){.since_ns = now_ns, .runtime_ns = runtime_ns};
  return wait;
}

// 0 if this wait is not to be unwound.
INLINE __u32 choose_stride(const struct wait* wait) {
  enum { WINDOW_BITS = 23, SAMPLES_IN_A_WINDOW = 4 };  // Of 8 ms.
  const __u64 window = wait->since_ns >> WINDOW_BITS;
  struct wait_site* site = find(&wait_sites, (wait->site >> 40) % WAIT_SITES);
  if (!site) return 1;
  if (site->site != wait->site || site->window != window) {
    const int goes_on = site->site == wait->site && site->window + 1 == window;
    *site = (struct wait_site){wait->site, window, .waits_before = goes_on ? site->waits : 0};
  }
  const __u32 waits = ++site->waits > site->waits_before ? site->waits : site->waits_before;
  const __u32 stride = waits / SAMPLES_IN_A_WINDOW;
  if (stride <= 1) return 1;
  return bpf_get_prandom_u32() % stride ? 0 : stride;
}

SEC("perf_event") int on_switch(bpf_user_pt_regs_t* context) {
  if (!(bpf_get_current_pid_tgid() >> 32)) return 0;
  struct wait* wait = task_runtime_at ? end_wait(context) : 0;
  if (task_state_at && !(__u32)task_u64(task_state_at)) return 0;  // It was preempted.
  struct walk* walk = begin_here(OFF_CPU);
  if (!walk) return 0;
  const enum outcome outcome = load_user_registers(walk, context);
  struct trace_header* header = &walk->trace.header;
  header->is_lock = walk->call == __NR_futex;
  if (outcome == NO_USER_STACK || (wants_only_locks && !header->is_lock)) return 0;
  if (wait) {
    header->subject = wait->site = find_site(walk, &walk->registers, SITE_WORDS);
    header->weight = wait->stride = is_thinning() ? choose_stride(wait) : 1;
    if (!wait->stride) return 0;
  }
  return walk_from_here(context, walk, outcome);
}

// Without this, a thread that runs on after a wait would seem to be waiting still.
SEC("perf_event") int on_wait_clock(void* context) {
  if (bpf_get_current_pid_tgid() >> 32) end_wait(context);
  return 0;
}
