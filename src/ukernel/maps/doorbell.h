#pragma once

#include <atomic>
#include <mutex>

#include "base/unique_fd.h"
#include "engine/map.h"

namespace skep::ukernel {

// A descriptor that is readable from when a record is added until the next drain. It costs a
// program nothing until someone asks for it, and then one system call for each drain.
class Doorbell {
 public:
  // It starts out rung if the map has records already.
  int open(Map& map);

  // After the record is added.
  void ring() noexcept {
    if (is_open_ && !is_rung_.exchange(true)) signal();
  }

  // Before the records are read.
  void clear();

 private:
  void signal() const noexcept;

  std::mutex opening_;
  UniqueFd fd_;
  std::atomic<bool> is_open_ = false;
  std::atomic<bool> is_rung_ = false;
};

}  // namespace skep::ukernel
