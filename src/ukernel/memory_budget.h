#pragma once

#include <atomic>
#include <cstdint>

#include "base/error.h"

namespace skep::ukernel {

// What an engine's maps and programs may come to take. Each is counted at its largest when it is
// made, so that no run can fail, or take more, for lack of memory.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::uint64_t bytes) : all_(bytes), left_(bytes) {}

  // Refuses unless this much is left.
  void require(std::uint64_t bytes) const {
    if (bytes > left_)
      refuse("it can take {} bytes of memory, and the engine has {} left of its budget of {}",
             bytes, left_.load(), all_);
  }

  // One thread spends at a time, and any may refund.
  void spend(std::uint64_t bytes) {
    require(bytes);
    left_ -= bytes;
  }
  void refund(std::uint64_t bytes) { left_ += bytes; }

 private:
  std::uint64_t all_;
  std::atomic<std::uint64_t> left_;
};

}  // namespace skep::ukernel
