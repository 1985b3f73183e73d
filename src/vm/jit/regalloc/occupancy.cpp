#include "vm/jit/regalloc/occupancy.h"

#include <numeric>

namespace skep::jit {

Occupancy::Occupancy(std::span<const LiveRanges> ranges, std::size_t registers)
    : registers_(registers), firsts_(ranges.size() + 1) {
  // A counting sort. Each position first gets the number of ranges that end before it.
  Position last = 0;
  for (Value value = 0; value < ranges.size(); ++value) {
    firsts_[value + 1] = firsts_[value] + ranges[value].size();
    if (!ranges[value].empty()) last = std::max(last, ranges[value].back().end);
  }
  ended_by_.resize(last + 2);
  for (const LiveRanges& each : ranges) {
    for (const LiveRange range : each) ++ended_by_[range.end + 1];
  }
  std::partial_sum(ended_by_.begin(), ended_by_.end(), ended_by_.begin());
  const std::uint32_t count = firsts_.back();
  holders_.resize(count + 1);
  numbers_.reserve(count);
  for (Value value = 0; value < ranges.size(); ++value) {
    for (const LiveRange range : ranges[value])
      holders_[numbers_.emplace_back(ended_by_[range.end]++)] = {range.begin, value};
  }
  for (std::uint32_t level = 0, bits = count; level == 0 || bits != 0; ++level)
    levels_.at(level).resize(((bits /= 64) + 1) * registers);
  for (std::size_t which = 0; which < registers; ++which) flip_bit(which, count);
}

void Occupancy::flip(std::size_t which, Value value) {
  for (std::uint32_t i = firsts_[value]; i < firsts_[value + 1]; ++i) flip_bit(which, numbers_[i]);
}

void Occupancy::flip_bit(std::size_t which, std::uint32_t number) {
  for (auto* level = levels_.data(); !level->empty(); ++level, number /= 64) {
    std::uint64_t& word = (*level)[number / 64 * registers_ + which];
    const std::uint64_t bit = std::uint64_t{1} << number % 64;
    word ^= bit;
    if ((word & ~bit) != 0) return;
  }
}

// Goes up until a word has a later bit, and then down by the first bits.
std::uint32_t Occupancy::next_held_far(std::size_t which, std::uint32_t number) const {
  const auto* level = levels_.data();
  std::uint64_t later = 0;
  while (later == 0) {
    number /= 64;
    later = (*++level)[number / 64 * registers_ + which] >> number % 64 & ~std::uint64_t{1};
  }
  number += std::countr_zero(later);
  while (level != levels_.data())
    number = number * 64 + std::countr_zero((*--level)[number * registers_ + which]);
  return number;
}

}  // namespace skep::jit
