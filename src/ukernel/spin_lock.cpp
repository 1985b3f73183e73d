// A program can write to a lock's word, so the word alone cannot say whether waiting will help.
// Holders are therefore also counted where no program reaches. A thread counts itself from before
// it sets a word until after it clears it, so a word that is set while its count is 0 has no
// holder.

#include "ukernel/spin_lock.h"

#include <sys/single_threaded.h>

#include <array>
#include <atomic>
#include <thread>

#include "vm/hashing.h"

namespace skep::ukernel {
namespace {

struct alignas(64) Holders {
  std::atomic<std::uint32_t> count;
};

// Many locks share each count.
std::atomic<std::uint32_t>& holders_of(const std::uint32_t& word) {
  constexpr unsigned kBits = 8;
  static std::array<Holders, 1U << kBits> table;
  return table[address_of(&word) * vm::kGoldenRatio >> (64 - kBits)].count;
}

void count_alone(std::atomic<std::uint32_t>& holders, int change) {
  holders.store(holders.load(std::memory_order_relaxed) + change, std::memory_order_relaxed);
}

[[gnu::noinline]] bool contend_for(std::uint32_t& word) {
  constexpr int kAttempts = 1 << 23;
  // The word and the count are not read in one step, so once could be a holder that just left.
  constexpr int kSightsWithoutHolder = 64;
  std::atomic<std::uint32_t>& holders = holders_of(word);
  int without_holder = 0;
  for (int attempt = 0; attempt < kAttempts && without_holder < kSightsWithoutHolder; ++attempt) {
    if (std::atomic_ref(word).load() == 0) {
      ++holders;
      if (std::atomic_ref(word).exchange(1) == 0) return true;
      --holders;
      without_holder = 0;
    } else if (holders == 0) {
      ++without_holder;
    } else {
      without_holder = 0;
      std::this_thread::yield();
    }
  }
  return false;
}

}  // namespace

bool acquire_spin_lock(std::uint32_t& word) noexcept {
  if (__libc_single_threaded == 0 || word != 0) return contend_for(word);
  count_alone(holders_of(word), 1);
  word = 1;
  return true;
}

void release_spin_lock(std::uint32_t& word) noexcept {
  std::atomic_ref(word).store(0, std::memory_order_release);
  if (__libc_single_threaded != 0) return count_alone(holders_of(word), -1);
  --holders_of(word);
}

}  // namespace skep::ukernel
