#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace skep::profiler {

// Where a thread has entered the kernel.
struct SystemCall {
  std::int64_t number = -1;  // Negative after a fault or an interrupt.
  std::array<std::uint64_t, 6> arguments{};
  std::uint64_t sp = 0;
  std::uint64_t pc = 0;

  // What /proc says of a blocked thread, which takes no stop. Absent if it runs, or is not ours.
  static std::optional<SystemCall> of_blocked(int tid);

  // Whether a thread that has long been blocked here would wait on after a stop just as before it:
  // the call has moved nothing, and has no timeout or one that Linux keeps.
  bool is_safe_to_stop(int tid) const;

  bool operator==(const SystemCall&) const = default;
};

}  // namespace skep::profiler
