#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace skep {

// A hash set of indices into something that the caller keeps, and so alone can compare. Unlike the
// standard containers it allocates nothing for an entry, which is most of the time that they take.
class IndexTable {
 public:
  IndexTable() = default;
  explicit IndexTable(std::size_t expected) { reserve(expected); }

  void reserve(std::size_t count) {
    if (count * 2 <= slots_.size()) return;
    for (const Slot& old : std::exchange(slots_, std::vector<Slot>(std::bit_ceil(count * 2)))) {
      if (old.successor != 0) slots_[probe(old.hash, [](std::uint32_t) { return false; })] = old;
    }
  }

  // `is_wanted(index)` is asked only of entries that were added with a like hash.
  template <typename Test>
  std::optional<std::uint32_t> find(std::size_t hash, Test is_wanted) const {
    const std::uint32_t successor = slots_.empty() ? 0 : slots_[probe(hash, is_wanted)].successor;
    return successor == 0 ? std::nullopt : std::optional(successor - 1);
  }

  // Returns `index` if it was added.
  template <typename Test>
  std::uint32_t find_or_add(std::size_t hash, std::uint32_t index, Test is_wanted) {
    reserve(count_ + 1);
    Slot& slot = slots_[probe(hash, is_wanted)];
    if (slot.successor == 0) {
      slot = {static_cast<std::uint32_t>(hash), index + 1};
      ++count_;
    }
    return slot.successor - 1;
  }

 private:
  struct Slot {
    std::uint32_t hash = 0;
    std::uint32_t successor = 0;  // One more than the index, so that zero is a free slot.
  };

  template <typename Test>
  std::size_t probe(std::uint32_t hash, Test is_wanted) const {
    for (std::size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.successor == 0 || (slot.hash == hash && is_wanted(slot.successor - 1))) return at;
    }
  }

  std::vector<Slot> slots_;
  std::size_t count_ = 0;
};

}  // namespace skep
