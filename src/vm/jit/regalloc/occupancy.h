#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "vm/jit/regalloc/liveness.h"

namespace skep::jit {

// Which value holds each register at each position. All live ranges are numbered in the order of
// their ends, and a register has a bit for each, so a search is a scan for the next bit.
class Occupancy {
 public:
  // `ranges` are by value, and must stay as they are.
  Occupancy(std::span<const LiveRanges> ranges, std::size_t registers);

  void take(std::size_t which, Value value) { flip(which, value); }
  void release(std::size_t which, Value value) { flip(which, value); }

  // Calls `visit` on the values that hold a register during a range, until it returns true.
  [[gnu::always_inline]] bool any_during(std::size_t which, LiveRange range, auto&& visit) const {
    for (std::uint32_t number = next_held(which, ended_by_[range.begin]);
         holders_[number].begin < range.end; number = next_held(which, number + 1)) {
      if (visit(holders_[number].value)) return true;
    }
    return false;
  }

  // Whether one value holds a register from this position to the next.
  bool is_held_across(std::size_t which, Position position) const {
    return position + 1 < ended_by_.size() &&
           holders_[next_held(which, ended_by_[position + 1])].begin <= position;
  }

 private:
  struct Holder {
    Position begin = ~0U;
    Value value = 0;
  };

  void flip(std::size_t which, Value value);
  void flip_bit(std::size_t which, std::uint32_t number);

  [[gnu::always_inline]] std::uint32_t next_held(std::size_t which, std::uint32_t number) const {
    const std::uint64_t near = levels_[0][number / 64 * registers_ + which] >> number % 64;
    return near != 0 ? number + std::countr_zero(near) : next_held_far(which, number);
  }
  std::uint32_t next_held_far(std::size_t which, std::uint32_t number) const;

  std::size_t registers_;
  std::vector<std::uint32_t> ended_by_;  // By position: how many ranges.
  std::vector<Holder> holders_;         // By number. The last is after everything, and always held.
  std::vector<std::uint32_t> numbers_;  // Of each value's ranges, one value after another.
  std::vector<std::uint32_t> firsts_;   // By value: where its part of those begins.

  // The registers' words lie side by side. Each further level has a bit for each word of the one
  // before that is not 0.
  std::array<std::vector<std::uint64_t>, 6> levels_;
};

}  // namespace skep::jit
