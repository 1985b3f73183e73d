#pragma once

#include <sys/single_threaded.h>

#include <atomic>
#include <thread>

namespace skep::ukernel {

// For what is held for some nanoseconds, where std::mutex would cost more than the work. It takes
// one atomic instruction, or none while the process has one thread.
class BriefMutex {
 public:
  [[gnu::always_inline]] void lock() noexcept {
    if (__libc_single_threaded != 0) return is_held_.store(true, std::memory_order_relaxed);
    if (is_held_.exchange(true, std::memory_order_acquire)) wait_and_lock();
  }
  void unlock() noexcept { is_held_.store(false, std::memory_order_release); }

 private:
  // It sleeps in the end, since the holder may have a lower priority.
  [[gnu::noinline]] void wait_and_lock() noexcept {
    constexpr int kSpins = 1000;
    constexpr int kYields = 100;
    for (int looks = 0; is_held_.load(std::memory_order_relaxed) ||
                        is_held_.exchange(true, std::memory_order_acquire);) {
      if (looks == kSpins + kYields) {
        std::this_thread::sleep_for(std::chrono::microseconds(50));
      } else if (++looks > kSpins) {
        std::this_thread::yield();
      }
    }
  }

  std::atomic<bool> is_held_ = false;
};

}  // namespace skep::ukernel
