// A sched_ext scheduler: all tasks take turns, through one queue.
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define QUEUE 7
#define SLICE_NS 2000000

struct task_struct {
  int tgid;
} __attribute__((preserve_access_index));

extern int scx_bpf_create_dsq(__u64 queue, int node) __ksym;
extern void scx_bpf_dsq_insert(struct task_struct*, __u64 queue, __u64 slice, __u64 flags) __ksym;
extern _Bool scx_bpf_dsq_move_to_local(__u64 queue) __ksym;

const volatile int start_result;
int watched;
__u64 queued, turns;  // Of the watched process.

SEC("struct_ops.s") int start(void* ctx) { return start_result ?: scx_bpf_create_dsq(QUEUE, -1); }

SEC("struct_ops") void enqueue(__u64* ctx) {
  struct task_struct* task = (void*)ctx[0];
  if (task->tgid == watched) __sync_fetch_and_add(&queued, 1);
  scx_bpf_dsq_insert(task, QUEUE, SLICE_NS, ctx[1]);
}

SEC("struct_ops") void dispatch(void* ctx) { scx_bpf_dsq_move_to_local(QUEUE); }

SEC("struct_ops") void running(struct task_struct** ctx) {
  if (ctx[0]->tgid == watched) __sync_fetch_and_add(&turns, 1);
}

struct sched_ext_ops {
  void *init, *enqueue, *dispatch, *running;
  __u32 timeout_ms;
  char name[128];
};

SEC(".struct_ops.link")
struct sched_ext_ops take_turns = {start, enqueue, dispatch, running, 20000, "take_turns"};

char LICENSE[] SEC("license") = "Dual MIT/GPL";
