#pragma once

#include <cstdint>
#include <vector>

#include "vm/jit/analysis/cfg.h"
#include "vm/jit/unit.h"

namespace skep::jit {

// Divides a function at the calls that may end some pointers' lives. If a node has the same epoch
// as one that dominates it, no such call runs between the two. The entry's epoch is 0.
class Epochs {
 public:
  // At calls that may move the packet; and at those that may give a ring buffer's record back.
  static Epochs of_packet(const Function& function, const Cfg& cfg, const Unit& unit);
  static Epochs of_records(const Function& function, const Cfg& cfg);

  // Just before a node runs.
  std::uint32_t at(Value value) const { return value < epochs_.size() ? epochs_[value] : 0; }

 private:
  Epochs() = default;
  Epochs(const Function& function, const Cfg& cfg, const std::vector<Value>& endings);

  std::vector<std::uint32_t> epochs_;  // By value; empty if there is only one.
};

}  // namespace skep::jit
