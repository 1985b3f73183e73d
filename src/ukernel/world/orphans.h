#pragma once

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

namespace skep::ukernel {

// The addresses of what deleted values owned: timers, kptrs, lists and trees. A map leaves them
// here for the world to free later, since it must not wait for the world while it holds its lock.
class Orphans {
 public:
  void add(std::uint64_t address) {
    const std::scoped_lock lock(mutex_);
    addresses_.push_back(address);
  }

  std::vector<std::uint64_t> take() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(addresses_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<std::uint64_t> addresses_;
};

}  // namespace skep::ukernel
