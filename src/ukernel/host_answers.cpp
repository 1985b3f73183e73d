#include "ukernel/host_answers.h"

#include <sys/prctl.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace skep::ukernel {
namespace {

bool has_steady_counter() {
#ifdef __x86_64__
  static const bool has = [] {
    constexpr unsigned kPowerLeaf = 0x8000'0007;
    constexpr unsigned kInvariantTsc = 1U << 8;
    unsigned unused = 0;
    unsigned flags = 0;
    return __get_cpuid(kPowerLeaf, &unused, &unused, &unused, &flags) != 0 &&
           (flags & kInvariantTsc) != 0;
  }();
  return has;
#else
  return false;
#endif
}

void finish_earlier_instructions() {
#ifdef __x86_64__
  __builtin_ia32_lfence();
#endif
}

}  // namespace

// Every error is made to fall on the slow side. The rate is measured from a count taken before one
// reading to a count taken after a later one, and an anchor's count is taken after its reading.
std::uint64_t QuickClock::anchor() noexcept {
  constexpr std::uint64_t kReach = 1 << 16;  // About 20 microseconds.
  constexpr std::uint64_t kShortestBase = 1 << 18;
  constexpr std::uint64_t kLongestBase = std::uint64_t{1} << 32;
  constexpr std::uint64_t kMostSlew =
      512;  // NTP changes the clock's rate by less than one in this.
  if (!has_steady_counter()) return clock_ns(clock_);
  const std::uint64_t before = read_counter();
  anchor_ns_ = clock_ns(clock_);
  finish_earlier_instructions();
  anchor_ticks_ = read_counter();
  if (const std::uint64_t ticks = anchor_ticks_ - base_ticks_; ticks >= kShortestBase) {
    // No counter is slower than a tick in two nanoseconds, unless the machine was suspended.
    const std::uint64_t elapsed_ns = anchor_ns_ - base_ns_;
    if (base_ticks_ != 0 && ticks < kLongestBase && elapsed_ns < 2 * ticks) {
      const std::uint64_t rate = (elapsed_ns << kRateBits) / ticks;
      rate_ = rate - rate / kMostSlew;
    }
    base_ticks_ = before;
    base_ns_ = anchor_ns_;
  }
  reach_ = rate_ == 0 ? 0 : kReach;
  return anchor_ns_;
}

std::uint64_t HostAnswers::ask_task_ids() noexcept {
  return static_cast<std::uint64_t>(getpid()) << 32 | gettid();
}

std::uint64_t HostAnswers::ask_user_ids() noexcept {
  return std::uint64_t{getgid()} << 32 | getuid();
}

HostAnswers::Name HostAnswers::ask_name() noexcept {
  Name name{};
  prctl(PR_GET_NAME, name.data());
  return name;
}

void HostAnswers::forget() noexcept {
  keeps_ = false;
  monotonic_.forget();
  boot_.forget();
  task_ids_ = user_ids_ = std::nullopt;
  name_.reset();
}

}  // namespace skep::ukernel
