#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

// A `struct bpf_spin_lock` in a map's value.
namespace skep::runtime {

inline constexpr std::uint32_t kSpinLockBytes = 4;

// Gives up after some seconds: a program that skipped the verifier may have written to the lock.
inline bool acquire_spin_lock(std::uint32_t& word) noexcept {
  constexpr int kAttempts = 1 << 23;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    if (std::atomic_ref(word).exchange(1, std::memory_order_acquire) == 0) return true;
    std::this_thread::yield();
  }
  return false;
}

inline void release_spin_lock(std::uint32_t& word) noexcept {
  std::atomic_ref(word).store(0, std::memory_order_release);
}

}  // namespace skep::runtime
