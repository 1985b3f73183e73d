// From the registers at an event, which may be the kernel's, to the user's.
#pragma once

#include <asm/ptrace.h>

#include "task.h"
#include "walk.h"

// The start of the kernel's struct pt_regs.
struct saved_registers {
  struct user_pt_regs user;
  __u64 first_argument;
  __s32 call;  // -1 outside a system call.
};

INLINE int is_from_user(const struct user_pt_regs* saved) {
  return saved->pc && (saved->pstate & PSR_MODE_MASK) == PSR_MODE_EL0t;
}

// A task that enters the kernel leaves its registers at the top of its kernel stack.
INLINE enum outcome load_user_registers(struct walk* walk, const struct user_pt_regs* context) {
  enum { USUAL_SAVED_BYTES = 336 };
  struct saved_registers* saved = (struct saved_registers*)walk->scratch;
  saved->user = *context;
  if (!is_from_user(&saved->user)) {
    if (is_kernel_thread()) return NO_USER_STACK;
    bpf_probe_read_kernel(
        saved, sizeof *saved,
        find_kernel_stack_top(saved->user.sp) - (saved_registers_bytes ?: USUAL_SAVED_BYTES));
    if (!is_from_user(&saved->user)) return NO_USER_STACK;
    walk->call = saved->call;
    walk->trace.header.is_ending = ends_program(saved->call);
  }
  if (saved->user.pstate & PSR_MODE32_BIT) return NOT_64_BIT;
  __builtin_memcpy(&walk->registers, &saved->user, (GENERAL_REGISTERS + 1) * sizeof(__u64));
  walk->registers.thread_pointer = find_thread_pointer();
  return UNDER_WAY;
}

INLINE struct call read_call(const struct user_pt_regs* context) {
  const __u64* x = context->regs;
  return (struct call){{x[0], x[1], x[2]}, x[0], context->sp};
}
