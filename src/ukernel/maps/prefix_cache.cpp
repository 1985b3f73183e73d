#include "ukernel/maps/prefix_cache.h"

#include <algorithm>
#include <utility>

#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

PrefixCache::PrefixCache(std::uint32_t prefixes, std::uint32_t key_bytes) {
  constexpr std::uint64_t kMostTables = 16384;
  const std::uint64_t tables = std::min(std::uint64_t{prefixes} * (key_bytes - 1) + 1, kMostTables);
  entries_ = allocate_items(tables * kTableEntries, sizeof(std::uint32_t));
}

void PrefixCache::empty_table(std::uint32_t first) noexcept {
  for (std::uint32_t i = 0; i < kTableEntries; ++i)
    entry(first + i).store(0, std::memory_order_release);
}

void PrefixCache::add(const std::uint8_t* bits, std::uint32_t length, Answer answer) noexcept {
  if (answer >= vm::TrieLayout::kAnswers) return;
  if (used_entries_ == 0) used_entries_ = kTableEntries;
  std::uint32_t table = 0;
  for (; length > 8; length -= 8, ++bits) {
    const std::atomic_ref next = entry(table + *bits);
    table = next.load(std::memory_order_relaxed);
    if (table == 0 && used_entries_ * sizeof(std::uint32_t) < entries_.size()) {
      table = std::exchange(used_entries_, used_entries_ + kTableEntries);
      empty_table(table);
      next.store(table, std::memory_order_release);
    }
    if (table == 0 || (table & kIsAnswer) != 0) return;
  }
  const std::uint32_t span = 1U << (8 - length);
  for (std::uint32_t i = 0; i < span; ++i)
    entry(table + (*bits & -span) + i).store(answer | kIsAnswer, std::memory_order_release);
}

// A reader that has the new generation finds the first table empty, and no table is used again
// before the old generation has gone.
void PrefixCache::clear() noexcept {
  if (used_entries_ == 0) return;
  used_entries_ = 0;
  empty_table(0);
  generation_.fetch_add(1, std::memory_order_release);
}

}  // namespace skep::ukernel
