#pragma once

#include <sys/user.h>

#include <array>
#include <optional>

#include "base/bytes.h"
#include "bpf/protocol.h"
#include "profiler/trace/system_call.h"

// A thread's registers, as ptrace, perf events and /proc give them.
namespace skep::profiler {

// Whether a stopped thread still has its system call's first argument, which a repair needs.
inline constexpr bool kKeepsFirstArgument = static_cast<int>(bpf::FIRST_ARGUMENT) != bpf::RESULT;

// Those of a thread in a ptrace stop. What changes the thread leaves this object as it is.
class ThreadRegisters {
 public:
  // Absent if it has been killed. `before` is what /proc showed before the stop, if the machine
  // needs that.
  static std::optional<ThreadRegisters> read(int tid, const std::optional<SystemCall>& before);

  // At the stop for a system call's exit.
  static std::int64_t read_result(int tid);

  bool is_64_bit() const;
  bpf::registers for_walk() const { return convert(general_, thread_pointer_); }

  // The call that it is leaving, and what that gives.
  const SystemCall& call() const { return call_; }
  std::int64_t result() const;

  // Whether call() is certain to be the one that has just given result().
  bool has_just_left_call() const;

  // When it runs on, it makes its call again, makes this one in its place, or has this result.
  void restart_call(int tid) const;
  bool replace_call(int tid, const SystemCall& call) const;
  void replace_result(int tid, std::uint64_t result) const;

  static bpf::registers convert(const user_regs_struct& general, std::uint64_t thread_pointer);

 private:
  user_regs_struct general_{};
  std::uint64_t thread_pointer_ = 0;
  SystemCall call_;
};

// What a perf event is asked for, and then has in a sample.
#ifdef __aarch64__
inline constexpr std::uint64_t kSampledRegisters = 0x1'ffff'ffff;  // x0 to x30, sp, pc
#else
inline constexpr std::uint64_t kSampledRegisters = 0xff'01ff;  // rax to rip, r8 to r15
#endif
using SampledRegisters = std::array<std::uint64_t, __builtin_popcountll(kSampledRegisters)>;

bpf::registers convert(const SampledRegisters& sampled);

// The few that /proc tells of a blocked thread.
bpf::registers convert(const SystemCall& call, std::uint64_t thread_pointer);

}  // namespace skep::profiler
