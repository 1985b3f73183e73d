#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <vector>

#include "ukernel/brief_mutex.h"
#include "ukernel/maps/prefix_cache.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

// Longest-prefix match. A key is a 32-bit count of bits, and then the bits, highest first.
// Chains of single children are skipped, so a node either holds a value or has two children.
class LpmTrie final : public UserMap {
 public:
  LpmTrie(MapSpec given, Footprint footprint);

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override {
    return find_in(*this, key, cpu);
  }
  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key key) noexcept override;
  int read(Key key, std::uint8_t* value) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override;
  const vm::Region* values() const override { return &pool_.region(); }
  vm::MapLayout layout() const override { return cache_.layout(find_in); }
  std::uint64_t most_bytes() const override;
  bool reset() override;

 private:
  static constexpr std::uint32_t kNoValue = ~0U;

  struct Node {
    std::uint32_t length = 0;
    std::uint32_t value = kNoValue;
    Bytes bits;
    std::array<std::unique_ptr<Node>, 2> children;
  };
  using Branch = std::unique_ptr<Node>;

  struct Prefix {
    std::uint32_t length;
    const std::uint8_t* bits;
  };

  static Prefix prefix_in(Key key) { return {index_in(key), key + sizeof(std::uint32_t)}; }
  // The first `known` bits need not be compared.
  static std::uint32_t shared_length(const Node& node, Prefix prefix, std::uint32_t known = 0);
  static bool is_entry(const Branch& branch, Prefix prefix);
  static void collapse(Branch& branch);

  struct Match {
    std::uint32_t value = kNoValue;
    std::uint32_t bits_seen = 0;  // It is the same for every key that starts with these.
  };
  Match longest_match(Prefix prefix) const;

  static std::uint64_t find_in(MapBase& base, Key key, std::uint32_t cpu) noexcept;
  std::uint64_t find_and_remember(Key key) noexcept;
  std::uint64_t address_of_value(std::uint32_t value) const {
    return value == kNoValue ? 0 : address_of(pool_.at(value, 0));
  }

  // The branches from the root to where `prefix` is, or would go.
  std::vector<Branch*> path_to(Prefix prefix);
  Node& insert(Branch& place, Prefix prefix) const;
  std::uint32_t allocate_value();

  std::uint32_t max_length_;
  ValuePool pool_;
  PrefixCache cache_;  // Of values plus one.
  BriefMutex mutex_;
  Branch root_;
  std::uint32_t size_ = 0;
  std::uint32_t fresh_values_ = 0;
  std::vector<std::uint32_t> free_values_;
};

}  // namespace skep::ukernel
