// The kernel's own record of the running thread. Only entries.bpf.c may include this.
#pragma once

#include <asm/unistd.h>

#include "helpers.h"

// Offsets in struct task_struct, and the size of struct pt_regs; 0 on a kernel without BTF.
const volatile __u32 task_stack_at = 0;
const volatile __u32 task_memory_at = 0;
const volatile __u32 task_thread_pointer_at = 0;
const volatile __u32 saved_registers_bytes = 0;

const volatile __u32 kernel_stack_bytes = 16384;

INLINE __u64 task_u64(__u32 offset) {
  __u64 word;
  bpf_probe_read_kernel(&word, sizeof word, bpf_get_current_task() + offset);
  return word;
}

INLINE int is_kernel_thread(void) { return task_memory_at && !task_u64(task_memory_at); }

INLINE __u64 find_kernel_stack_top(__u64 sp) {
  const __u64 bytes = kernel_stack_bytes;
  return (task_stack_at ? task_u64(task_stack_at) : sp & -bytes) + bytes;
}

INLINE __u64 find_thread_pointer(void) {
  return task_thread_pointer_at ? task_u64(task_thread_pointer_at) : 0;
}

// A function's call, as a probe at its entry or return sees it.
struct call {
  __u64 arguments[3];
  __u64 result;
  __u64 sp;
};

// Whether a system call may have taken the user's stack away.
INLINE int ends_program(__u64 call) {
  return call == __NR_execve || call == __NR_execveat || call == __NR_exit ||
         call == __NR_exit_group;
}
