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
  words_.resize((count / 64 + 1) * registers);
  summaries_.resize((count / 4096 + 1) * registers);
  for (std::size_t which = 0; which < registers; ++which) flip_bit(which, count);
}

void Occupancy::flip(std::size_t which, Value value) {
  for (std::uint32_t i = firsts_[value]; i < firsts_[value + 1]; ++i) flip_bit(which, numbers_[i]);
}

void Occupancy::flip_bit(std::size_t which, std::uint32_t number) {
  const std::uint32_t word = number / 64;
  const bool is_used = (words_[word * registers_ + which] ^= std::uint64_t{1} << number % 64) != 0;
  std::uint64_t& summary = summaries_[word / 64 * registers_ + which];
  const std::uint64_t bit = std::uint64_t{1} << word % 64;
  summary = is_used ? summary | bit : summary & ~bit;
}

std::uint32_t Occupancy::first_held(std::size_t which, std::uint32_t word) const {
  std::uint64_t summary = 0;
  while ((summary = summaries_[word / 64 * registers_ + which] >> word % 64) == 0)
    word = (word | 63) + 1;
  word += std::countr_zero(summary);
  return word * 64 + std::countr_zero(words_[word * registers_ + which]);
}

}  // namespace skep::jit
