#pragma once

#include <array>
#include <cstdint>
#include <ctime>
#include <optional>

#include "base/host.h"
#include "base/pinned.h"

namespace skep::ukernel {

// A monotonic clock that is read now and then, and in between is followed by the processor's cycle
// counter, which is cheaper. It is never ahead of the real one, and never goes back.
class QuickClock {
 public:
  explicit QuickClock(clockid_t clock) : clock_(clock) {}

  std::uint64_t now_ns() noexcept {
    const std::uint64_t ticks = read_counter() - anchor_ticks_;
    return ticks < reach_ ? anchor_ns_ + (ticks * rate_ >> kRateBits) : anchor();
  }

  // Makes the next reading a real one.
  void forget() noexcept { reach_ = 0; }

 private:
  static constexpr unsigned kRateBits = 24;

  static std::uint64_t read_counter() noexcept {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
  }

  std::uint64_t anchor() noexcept;

  clockid_t clock_;
  std::uint64_t anchor_ticks_ = 0;
  std::uint64_t anchor_ns_ = 0;
  std::uint64_t reach_ = 0;  // For how many ticks the anchor serves.
  std::uint64_t rate_ = 0;   // Nanoseconds a tick, rounded down.
  std::uint64_t base_ticks_ = 0;
  std::uint64_t base_ns_ = 0;
};

// What helpers ask Linux about the thread that runs them. A system call costs more than most
// programs, so each is made once for all the rounds that one Memory lasts.
class HostAnswers {
 public:
  using Name = std::array<char, 16>;

  class Memory : Pinned {
   public:
    Memory(HostAnswers& answers, std::size_t rounds) : answers_(answers) {
      answers.keeps_ = rounds > 1;
    }
    ~Memory() {
      if (answers_.keeps_) answers_.forget();
    }

   private:
    HostAnswers& answers_;
  };

  std::uint64_t now_ns(clockid_t clock) noexcept {
    if (keeps_ && clock == CLOCK_MONOTONIC) return monotonic_.now_ns();
    return keeps_ && clock == CLOCK_BOOTTIME ? boot_.now_ns() : clock_ns(clock);
  }

  std::uint64_t task_ids() noexcept { return recall(task_ids_, ask_task_ids); }
  std::uint64_t user_ids() noexcept { return recall(user_ids_, ask_user_ids); }
  Name name() noexcept { return recall(name_, ask_name); }

 private:
  static std::uint64_t ask_task_ids() noexcept;
  static std::uint64_t ask_user_ids() noexcept;
  static Name ask_name() noexcept;

  template <typename T>
  T recall(std::optional<T>& kept, T (*ask)() noexcept) {
    if (kept) return *kept;
    return keeps_ ? kept.emplace(ask()) : ask();
  }

  void forget() noexcept;

  bool keeps_ = false;
  QuickClock monotonic_{CLOCK_MONOTONIC};
  QuickClock boot_{CLOCK_BOOTTIME};
  std::optional<std::uint64_t> task_ids_;
  std::optional<std::uint64_t> user_ids_;
  std::optional<Name> name_;
};

}  // namespace skep::ukernel
