// By the time that a thread stops, Linux on arm64 has forgotten that it was in a system call, and
// x0, the first argument, has become the result. So a call is known only if the thread was seen
// blocked in it just before, and has all its other registers still.

#include "profiler/arch/thread_registers.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>

#include "profiler/arch/arm64/instruction.h"

namespace skep::profiler {
namespace {

template <Plain T>
bool get_set(int tid, int set, T& value) {
  iovec place{&value, sizeof value};
  return ptrace(PTRACE_GETREGSET, tid, set, &place) == 0;
}

template <Plain T>
bool put_set(int tid, int set, T value) {
  iovec place{&value, sizeof value};
  return ptrace(PTRACE_SETREGSET, tid, set, &place) == 0;
}

bool is_leaving(const SystemCall& call, const user_regs_struct& general) {
  return call.pc == general.pc && call.sp == general.sp &&
         static_cast<std::uint64_t>(call.number) == general.regs[bpf::X8] &&
         std::equal(call.arguments.begin() + 1, call.arguments.end(), &general.regs[1]);
}

}  // namespace

// A 32-bit thread's registers are fewer, and leave the PC here at 0.
std::optional<ThreadRegisters> ThreadRegisters::read(int tid,
                                                     const std::optional<SystemCall>& before) {
  ThreadRegisters registers;
  if (!get_set(tid, NT_PRSTATUS, registers.general_)) return std::nullopt;
  if (!registers.is_64_bit()) return registers;
  get_set(tid, NT_ARM_TLS, registers.thread_pointer_);
  const user_regs_struct& general = registers.general_;
  registers.call_ = before && is_leaving(*before, general)
                        ? *before
                        : SystemCall{.sp = general.sp, .pc = general.pc};
  return registers;
}

std::int64_t ThreadRegisters::read_result(int tid) {
  ThreadRegisters registers;
  get_set(tid, NT_PRSTATUS, registers.general_);
  return registers.result();
}

bool ThreadRegisters::is_64_bit() const { return general_.pc != 0; }

std::int64_t ThreadRegisters::result() const { return static_cast<std::int64_t>(general_.regs[0]); }

// It may have gone on to make the same call on another descriptor, which must not get these bytes.
bool ThreadRegisters::has_just_left_call() const { return false; }

void ThreadRegisters::restart_call(int tid) const { replace_call(tid, call_); }

bool ThreadRegisters::replace_call(int tid, const SystemCall& call) const {
  user_regs_struct next = general_;
  std::ranges::copy(call.arguments, next.regs);
  next.regs[bpf::X8] = call.number;
  next.pc -= sizeof(Word);
  return put_set(tid, NT_PRSTATUS, next) && put_set(tid, NT_ARM_SYSTEM_CALL, std::int32_t{-1});
}

void ThreadRegisters::replace_result(int tid, std::uint64_t result) const {
  user_regs_struct last = general_;
  last.regs[0] = result;
  put_set(tid, NT_PRSTATUS, last);
  put_set(tid, NT_ARM_SYSTEM_CALL, std::int32_t{-1});
}

bpf::registers ThreadRegisters::convert(const user_regs_struct& general,
                                        std::uint64_t thread_pointer) {
  bpf::registers registers{.pc = general.pc, .thread_pointer = thread_pointer};
  std::ranges::copy(general.regs, registers.general);
  registers.general[bpf::SP] = general.sp;
  return registers;
}

bpf::registers convert(const SampledRegisters& sampled) {
  bpf::registers registers{.pc = sampled.back()};
  std::copy_n(sampled.begin(), bpf::GENERAL_REGISTERS, registers.general);
  return registers;
}

bpf::registers convert(const SystemCall& call, std::uint64_t thread_pointer) {
  bpf::registers registers{.pc = call.pc, .thread_pointer = thread_pointer};
  std::ranges::copy(call.arguments, registers.general);
  registers.general[bpf::SP] = call.sp;
  return registers;
}

}  // namespace skep::profiler
