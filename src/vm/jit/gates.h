#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <vector>

#include "vm/jit/emit/image.h"
#include "vm/run_state.h"

namespace skep::jit {

// A few instructions that stand in for a function that has not been compiled. They are called or
// jumped to as its code would be, so compiled code need not know which tier it is calling.
struct Gate {
  const void* code = nullptr;

  // For its holder to fill in.
  void* program = nullptr;
  std::size_t function = 0;
};

// Makes gates many at a time, since executable memory is slow to get.
class Gates : Pinned {
 public:
  // Every gate leads to `target`, which is given the Gate in place of code.
  explicit Gates(vm::Executor target) : target_(target) {}

  std::vector<Gate*> take(std::size_t count);
  void give_back(const std::vector<Gate*>& gates);

 private:
  vm::Executor target_;
  std::mutex mutex_;
  std::deque<Gate> gates_;
  std::vector<Gate*> unused_;
  std::vector<Image> images_;
};

}  // namespace skep::jit
