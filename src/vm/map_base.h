#pragma once

#include <atomic>
#include <cstdint>
#include <variant>

#include "engine/map.h"
#include "vm/hashing.h"
#include "vm/region.h"
#include "vm/run_state.h"

// What running code knows of a map. The maps themselves are in ukernel/maps; four kinds also
// publish their layout, so that the JIT can reach into them without a call.
namespace skep::vm {

class MapBase;

// The value of index i on CPU c is piece c * max_entries + i of values(). A shared array has only
// CPU 0's.
struct ArrayLayout {};

// A whole lookup, with no virtual call.
using Finder = std::uint64_t (*)(MapBase& map, const std::uint8_t* key, std::uint32_t cpu) noexcept;

// Enough to search a chain. A key's bucket is hash_key(key, seeds) >> bucket_shift, and holds a
// link of 32 bits: 0 if it is empty, or a node's number, from 1. Node n's value is piece n - 1 of
// values(). A chain ends in kChainEnd plus its bucket's number, and a search that comes to another
// end has been led astray by a writer, and starts again.
struct HashLayout {
  static constexpr std::uint32_t kChainEnd = 1U << 31;

  Finder find;
  KeySeeds seeds;
  unsigned bucket_shift;
  std::uint64_t buckets;
  std::uint64_t node_bytes;
  std::uint64_t links;      // The address of the next link, in a node numbered 0.
  std::uint64_t keys;       // Likewise, of the key.
  std::uint64_t use_marks;  // Likewise, of 32 bits that a lookup must set for LRU; or 0.
  std::uint64_t cpu_stride;
};

// The cache of a trie's answers; see ukernel/maps/prefix_cache.h. An entry has 32 bits: 0 if
// nothing is known, the index of the next table's first entry, or kIsAnswer plus an answer below
// kAnswers. Answer n is piece n - 1 of values(), and 0 is no match.
struct TrieLayout {
  static constexpr std::uint32_t kIsAnswer = 1U << 31;
  static constexpr std::uint32_t kAnswers = 1U << 30;

  Finder find;
  std::uint64_t entries;
  std::uint64_t generation;  // The address of 64 bits, which count from 0.
};

struct ProgramArrayLayout {
  std::uint64_t slots;  // The address of max_entries pointers, each to a Routine or null.
};

using MapLayout =
    std::variant<std::monostate, ArrayLayout, HashLayout, TrieLayout, ProgramArrayLayout>;

// Null for the other layouts.
inline Finder finder_in(const MapLayout& layout) {
  if (const auto* hash = std::get_if<HashLayout>(&layout)) return hash->find;
  const auto* trie = std::get_if<TrieLayout>(&layout);
  return trie == nullptr ? nullptr : trie->find;
}

class MapBase : public Map {
 public:
  using Map::Map;

  void set_identity(std::uint32_t id, std::uint64_t reference) {
    id_ = id;
    reference_ = reference;
  }
  std::uint64_t reference() const { return reference_; }  // What a program holds it as.
  std::uint32_t id() const final { return id_; }
  std::uint32_t handle() const final { return id_; }

  // Where the values that a lookup returns lie; null if it returns none.
  virtual const Region* values() const { return nullptr; }

  // It never changes, so compiled code may hold its addresses.
  virtual MapLayout layout() const { return {}; }

  // Whether a program may load the kernel's pointers from its values.
  virtual bool holds_kptrs() const { return false; }

  // Of an arena: the address that user space has for it; and where these bytes lie, of which only
  // the address's low half counts. Null unless they have been allocated.
  virtual std::uint64_t arena_start() const { return 0; }
  virtual std::uint8_t* reach_arena(std::uint64_t /*address*/, std::uint32_t /*bytes*/) noexcept {
    return nullptr;
  }

  // What one operation may cost, besides copying its key and one value.
  std::uint32_t extra_steps() const { return extra_steps_; }

  // Whether nobody can change it any more.
  bool is_constant() const { return frozen_ && (spec().flags & map_flag::kProgramReadOnly) != 0; }

 protected:
  void set_extra_steps(std::uint32_t steps) { extra_steps_ = steps; }
  bool is_frozen() const { return frozen_; }
  void set_frozen() { frozen_ = true; }

 private:
  std::uint64_t reference_ = 0;
  std::uint32_t id_ = 0;
  std::uint32_t extra_steps_ = 0;
  std::atomic<bool> frozen_ = false;
};

}  // namespace skep::vm
