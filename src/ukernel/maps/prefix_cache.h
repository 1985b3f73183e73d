#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "base/mapping.h"
#include "vm/map_base.h"

namespace skep::ukernel {

// Remembers a trie's answers, so that most lookups take one step for each byte, and no lock.
//
// A search that looked at only a key's first bits gives the same answer for every key that starts
// with them. Those bits become a path through tables of 256 entries. Any change to the trie drops
// all the tables. They are never unmapped, so a reader cannot stray, and it sees from the
// generation that what it read may be stale. All but find() need the trie's lock.
class PrefixCache {
 public:
  using Answer = std::uint32_t;

  PrefixCache(std::uint32_t prefixes, std::uint32_t key_bytes);

  // Looks at no more than this many bytes.
  std::optional<Answer> find(const std::uint8_t* bits, std::uint32_t bytes) const noexcept {
    const std::uint64_t generation = generation_.load(std::memory_order_acquire);
    std::uint32_t table = 0;
    for (const std::uint8_t* const end = bits + bytes; bits != end; ++bits) {
      table = entry(table + *bits).load(std::memory_order_acquire);
      if (table == 0) break;
      if ((table & kIsAnswer) == 0) continue;
      if (generation_.load(std::memory_order_relaxed) != generation) break;
      return table & ~kIsAnswer;
    }
    return std::nullopt;
  }

  // `length` counts bits, and is not 0. It does nothing if there is no table to spare.
  void add(const std::uint8_t* bits, std::uint32_t length, Answer answer) noexcept;
  void clear() noexcept;

  std::uint64_t bytes() const { return entries_.size(); }
  vm::TrieLayout layout(vm::Finder finder) const {
    return {finder, address_of(entries_.data()), address_of(&generation_)};
  }

 private:
  static constexpr std::uint32_t kTableEntries = 256;
  static constexpr std::uint32_t kIsAnswer = vm::TrieLayout::kIsAnswer;

  std::atomic_ref<std::uint32_t> entry(std::uint32_t index) const {
    return std::atomic_ref(entries_.data<std::uint32_t>()[index]);
  }

  void empty_table(std::uint32_t first) noexcept;

  Mapping entries_;
  std::uint32_t used_entries_ = 0;
  std::atomic<std::uint64_t> generation_ = 0;
};

}  // namespace skep::ukernel
