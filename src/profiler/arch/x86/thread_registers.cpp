#include "profiler/arch/thread_registers.h"

#include <asm/perf_regs.h>
#include <sys/ptrace.h>

#include <algorithm>

namespace skep::profiler {

std::optional<ThreadRegisters> ThreadRegisters::read(int tid,
                                                     const std::optional<SystemCall>& /*before*/) {
  ThreadRegisters registers;
  user_regs_struct& r = registers.general_;
  if (ptrace(PTRACE_GETREGS, tid, nullptr, &r) != 0) return std::nullopt;
  registers.call_ = {static_cast<std::int64_t>(r.orig_rax),
                     {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9},
                     r.rsp,
                     r.rip};
  return registers;
}

std::int64_t ThreadRegisters::read_result(int tid) {
  return read(tid, std::nullopt).value_or(ThreadRegisters()).result();
}

bool ThreadRegisters::is_64_bit() const { return general_.cs == 0x33; }

std::int64_t ThreadRegisters::result() const { return static_cast<std::int64_t>(general_.rax); }

// Not so in a call that is about to start again, or one by `int 0x80`, which has other numbers.
bool ThreadRegisters::has_just_left_call() const { return general_.rcx == general_.rip; }

void ThreadRegisters::restart_call(int tid) const {
  constexpr std::int64_t kRestartUnlessHandled = -514;
  user_regs_struct again = general_;
  again.rax = kRestartUnlessHandled;
  ptrace(PTRACE_SETREGS, tid, nullptr, &again);
}

bool ThreadRegisters::replace_call(int tid, const SystemCall& call) const {
  user_regs_struct next = general_;
  std::size_t index = 0;
  for (auto* argument : {&next.rdi, &next.rsi, &next.rdx, &next.r10, &next.r8, &next.r9})
    *argument = call.arguments[index++];
  next.rax = call.number;
  next.orig_rax = -1;  // So that Linux sees no call to start again.
  next.rip -= 2;       // The length of `syscall`.
  return ptrace(PTRACE_SETREGS, tid, nullptr, &next) == 0;
}

void ThreadRegisters::replace_result(int tid, std::uint64_t result) const {
  user_regs_struct last = general_;
  last.rax = result;
  last.orig_rax = -1;  // So that the next stop does not find it cut again.
  ptrace(PTRACE_SETREGS, tid, nullptr, &last);
}

// The thread pointer is among the general registers.
bpf::registers ThreadRegisters::convert(const user_regs_struct& general,
                                        std::uint64_t /*thread_pointer*/) {
  const user_regs_struct& r = general;
  return {{r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rdi, r.rsi, r.rbp, r.rbx, r.rdx,
           r.rax, r.rcx, r.rsp},
          r.rip,
          r.fs_base};
}

bpf::registers convert(const SampledRegisters& sampled) {
  bpf::registers registers{.pc = sampled[PERF_REG_X86_IP]};
  std::copy(&sampled[PERF_REG_X86_IP + 1], sampled.end(), &registers.general[bpf::R8]);
  std::size_t next = PERF_REG_X86_AX;
  for (const int number :
       {bpf::RAX, bpf::RBX, bpf::RCX, bpf::RDX, bpf::RSI, bpf::RDI, bpf::FP, bpf::SP})
    registers.general[number] = sampled[next++];
  return registers;
}

bpf::registers convert(const SystemCall& call, std::uint64_t thread_pointer) {
  bpf::registers registers{.pc = call.pc, .thread_pointer = thread_pointer};
  registers.general[bpf::SP] = call.sp;
  std::size_t next = 0;
  for (const int number : {bpf::RDI, bpf::RSI, bpf::RDX, bpf::R10, bpf::R8, bpf::R9})
    registers.general[number] = call.arguments[next++];
  return registers;
}

}  // namespace skep::profiler
