// From the registers at an event, which may be the kernel's, to the user's.
#pragma once

#include <asm/ptrace.h>

#include "task.h"
#include "walk.h"

enum { USER_CODE = 0x33, USER_32_BIT_CODE = 0x23, USER_DATA = 0x2b };

INLINE int is_from_user(const struct pt_regs* saved) {
  return (__u16)saved->ss == USER_DATA && saved->rip &&
         ((__u16)saved->cs == USER_CODE || (__u16)saved->cs == USER_32_BIT_CODE);
}

// A task that enters the kernel leaves its registers at the top of its kernel stack, below 16
// bytes of padding if the kernel was built for FRED.
INLINE int find_user_registers(struct pt_regs* saved) {
  enum { PADDING = 16 };
  if (is_from_user(saved)) return 1;
  if (is_kernel_thread()) return 0;
  const __u64 address = find_kernel_stack_top(saved->rsp) - sizeof *saved;
  bpf_probe_read_kernel(saved, sizeof *saved, address);
  if (is_from_user(saved)) return 1;
  bpf_probe_read_kernel(saved, sizeof *saved, address - PADDING);
  return is_from_user(saved);
}

INLINE enum outcome load_user_registers(struct walk* walk, const struct pt_regs* context) {
  struct pt_regs* saved = (struct pt_regs*)walk->scratch;
  *saved = *context;
  const int is_in_kernel = !is_from_user(saved);
  if (!find_user_registers(saved)) return NO_USER_STACK;
  enum { FUTEX_OF_32_BIT_CODE = 240 };
  walk->call = (__u16)saved->cs == USER_CODE             ? saved->orig_rax
               : saved->orig_rax == FUTEX_OF_32_BIT_CODE ? __NR_futex
                                                         : -1;
  walk->trace.header.is_ending =
      is_in_kernel && (__u16)saved->cs == USER_CODE && ends_program(saved->orig_rax);
  walk->registers = (struct registers){
      .general = {saved->r8, saved->r9, saved->r10, saved->r11, saved->r12, saved->r13, saved->r14,
                  saved->r15, saved->rdi, saved->rsi, saved->rbp, saved->rbx, saved->rdx,
                  saved->rax, saved->rcx, saved->rsp},
      .pc = saved->rip};
  walk->registers.thread_pointer = find_thread_pointer();
  return UNDER_WAY;
}

INLINE struct call read_call(const struct pt_regs* context) {
  return (struct call){{context->rdi, context->rsi, context->rdx}, context->rax, context->rsp};
}
