#pragma once

#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

namespace skep::jit {

// An index into a Function. 0 is none.
using Value = std::uint32_t;

// A hash table of values, by open addressing. The nodes themselves hold the keys.
class ValueTable {
 public:
  explicit ValueTable(std::size_t expected) : entries_(std::bit_ceil(2 * expected + 16)) {}

  // The entry that `matches`, or else a new one, which is 0 and which the caller must fill.
  [[gnu::always_inline]] Value& find(std::uint64_t key, auto&& matches) {
    if (2 * size_ > entries_.size()) grow();
    const __uint128_t product = __uint128_t{key} * 0x9e37'79b9'7f4a'7c15;
    const auto hash = static_cast<std::uint32_t>((product >> 64) ^ (product >> 32));
    Entry& entry =
        probe(hash, [&](const Entry& other) { return other.hash == hash && matches(other.value); });
    size_ += entry.value == 0 ? 1 : 0;
    entry.hash = hash;
    return entry.value;
  }

  std::size_t size() const { return size_; }

 private:
  struct Entry {
    std::uint32_t hash = 0;
    Value value = 0;
  };

  [[gnu::always_inline]] Entry& probe(std::uint32_t place, auto&& is_found) {
    for (;; ++place) {
      Entry& entry = entries_[place & (entries_.size() - 1)];
      if (entry.value == 0 || is_found(entry)) return entry;
    }
  }

  [[gnu::noinline]] void grow() {
    for (const Entry entry : std::exchange(entries_, std::vector<Entry>(4 * entries_.size()))) {
      if (entry.value != 0) probe(entry.hash, [](const Entry&) { return false; }) = entry;
    }
  }

  std::vector<Entry> entries_;
  std::size_t size_ = 0;
};

}  // namespace skep::jit
