// Samples at counters, tracepoints and probes. Only entries.bpf.c may include this.
//
// The profiler loads these once for each event, with that event's number and period. A tail call
// must stay within one type of program, so it also loads the walkers again for each type.
//
// A counter follows the target's tasks by itself, but a tracepoint's or probe's program runs for
// every task, and must pick the target's. Those of a family are known by on_member, which a
// counter of page faults runs: a new process faults before it can do anything else.
#pragma once

const volatile __u32 this_event = 0;
const volatile __u64 this_period = 1;

const volatile __u32 scope = EVERY_PROCESS;
const volatile __u32 own_pid = 0;

MAP(members, LRU_HASH, __u32, __u32, 1 << 13);
MAP(cgroups, CGROUP_ARRAY, __u32, __u32, 1);

SEC("perf_event") int on_member(void* context) {
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  if (!find(&members, pid)) bpf_map_update_elem(&members, &pid, &pid, BPF_ANY);
  return 0;
}

INLINE int is_in_scope(void) {
  const __u32 pid = bpf_get_current_pid_tgid() >> 32;
  if (scope == FAMILY) return find(&members, pid) != 0;
  return pid != own_pid && (scope != CGROUP || bpf_current_task_under_cgroup(&cgroups, 0) == 1);
}

// With a chance of `amount` in the period. Counting instead would fall in step with a loop.
INLINE int is_chosen(__u64 amount) {
  return amount >= this_period || bpf_get_prandom_u32() % this_period < amount;
}

// A uprobe's program can be preempted by another, or interrupted by a kprobe's.
INLINE struct walk* begin_probe(void) {
  enum { LONGEST_WALK_NS = 1000000000 };
  struct walk* walk = find(&walks, bpf_get_smp_processor_id());
  const __u64 now_ns = bpf_ktime_get_ns();
  if (!walk || !(bpf_get_current_pid_tgid() >> 32)) return 0;
  if (walk->taken_ns && now_ns - walk->taken_ns < LONGEST_WALK_NS) {
    ++walk->missed;
    return 0;
  }
  walk->taken_ns = now_ns;
  return begin_here(this_event % EVENTS);
}

INLINE int sample_probe(void* context, const bpf_user_pt_regs_t* registers) {
  struct walk* walk = is_in_scope() && is_chosen(1) ? begin_probe() : 0;
  return walk ? walk_from_here(context, walk, load_user_registers(walk, registers)) : 0;
}

SEC("perf_event") int on_count(bpf_user_pt_regs_t* context) {
  return is_chosen(1) ? take_sample(context, this_event % EVENTS) : 0;
}

SEC("perf_event") int on_overflow(bpf_user_pt_regs_t* context) {
  return take_sample(context, this_event % EVENTS);
}

SEC("kprobe") int on_kprobe(bpf_user_pt_regs_t* context) { return sample_probe(context, context); }
SEC("uprobe") int on_uprobe(bpf_user_pt_regs_t* context) { return sample_probe(context, context); }
SEC("usdt") int on_usdt(bpf_user_pt_regs_t* context) { return sample_probe(context, context); }

// The record's first word points to the registers.
SEC("tracepoint") int on_tracepoint(void* context) {
  bpf_user_pt_regs_t registers;
  __u64 address;
  bpf_probe_read_kernel(&address, sizeof address, (__u64)context);
  bpf_probe_read_kernel(&registers, sizeof registers, address);
  sample_probe(context, &registers);
  return 1;
}
