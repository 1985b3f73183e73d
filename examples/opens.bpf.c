// A CO-RE tracer. It reports each file that is opened, with who opened it and whose child that is.
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

// Only the members that it reads. The loader finds where each kernel has them.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_struct {
  int tgid;
  struct task_struct* real_parent;
};

struct trace_event_raw_sys_enter {
  __u64 common;
  long id;
  unsigned long args[6];
};

struct trace_event_raw_sys_exit {
  __u64 common;
  long id;
  long ret;
};
#pragma clang attribute pop

struct event {
  int pid;
  int parent;
  int result;
  char comm[16];
  char path[128];
};

// The path of each thread's call, from its entry to its exit.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 10240);
  __type(key, __u64);
  __type(value, const char*);
} paths SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 16);
} events SEC(".maps");

// If it is not 0, only this process's children are traced.
const volatile int only_parent = 0;
__u64 lost;

static __always_inline int find_parent(void) {
  struct task_struct* task = (struct task_struct*)bpf_get_current_task();
  return BPF_CORE_READ(task, real_parent, tgid);
}

SEC("tracepoint/syscalls/sys_enter_openat")
int enter_open(struct trace_event_raw_sys_enter* call) {
  if (only_parent != 0 && find_parent() != only_parent) return 0;
  const __u64 thread = bpf_get_current_pid_tgid();
  const char* path = (const char*)call->args[1];
  bpf_map_update_elem(&paths, &thread, &path, BPF_ANY);
  return 0;
}

SEC("tracepoint/syscalls/sys_exit_openat")
int exit_open(struct trace_event_raw_sys_exit* call) {
  const __u64 thread = bpf_get_current_pid_tgid();
  const char** path = bpf_map_lookup_elem(&paths, &thread);
  if (!path) return 0;
  struct event* event = bpf_ringbuf_reserve(&events, sizeof *event, 0);
  if (event) {
    *event = (struct event){.pid = thread >> 32, .parent = find_parent(), .result = call->ret};
    bpf_get_current_comm(event->comm, sizeof event->comm);
    bpf_probe_read_user_str(event->path, sizeof event->path, *path);
    bpf_ringbuf_submit(event, 0);
  } else {
    __sync_fetch_and_add(&lost, 1);
  }
  bpf_map_delete_elem(&paths, &thread);
  return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
