#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "ukernel/brief_mutex.h"
#include "ukernel/maps/lru.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

// A hash map, plain, LRU or resizable, shared or per CPU.
class HashMap final : public UserMap, Lru::Entries {
 public:
  explicit HashMap(MapSpec given, Footprint footprint = Footprint::kSmall);

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override {
    return sized_.find(*this, key, cpu);
  }
  std::uint64_t find_quietly(Key key, std::uint32_t cpu) noexcept override;
  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key key) noexcept override { return read_and_remove(key, nullptr); }
  int read(Key key, std::uint8_t* value) noexcept override;
  int read_and_remove(Key key, std::uint8_t* value) noexcept override;
  int key_after(Key key, std::uint8_t* next) noexcept override;
  bool find_key_of(std::uint64_t value, std::uint8_t* key) noexcept override;
  ValuePool* pool() override { return &pool_; }
  bool holds_kptrs() const override { return pool_.holds_kptrs(); }
  bool list_bucket(std::uint32_t bucket, Bytes& keys) override;
  const vm::Region* values() const override { return &pool_.region(); }
  vm::MapLayout layout() const override;
  std::uint64_t most_bytes() const override;
  bool reset() override;

 private:
  // A node's number, from 1, or the end of a chain. An empty bucket holds zero.
  using Link = std::uint32_t;

  struct alignas(std::uint64_t) Node {
    Link next;       // Left as it is in a freed node, since a reader may still follow it.
    Link next_free;  // Zero while in use.
    std::uint32_t recently_used;
    std::uint32_t bucket;
    // The key follows, in 64-bit words.
  };

  // A node's neighbours in the ring, which starts and ends at node 0.
  struct Neighbours {
    Link newer;
    Link older;
  };

  struct Found {
    Link link;  // Or 0.
    std::uint32_t bucket;
  };

  // What is specialised to the size of a key.
  struct Sized {
    vm::Finder find;
    Found (*search)(const HashMap& map, Key key);
    Found (*copy_and_search)(HashMap& map, Key key);  // Leaves the key in `copied_key_`.
  };

  // kKeyBytes is 0 for a size known only at run time.
  template <std::uint32_t kKeyBytes>
  static Found search_sized(const HashMap& map, Key key);
  template <std::uint32_t kKeyBytes>
  static Found copy_and_search_sized(HashMap& map, Key key);
  template <std::uint32_t kKeyBytes>
  static std::uint64_t find_sized(MapBase& base, Key key, std::uint32_t cpu) noexcept;
  template <std::uint32_t... kSizes>
  static Sized choose_sized(std::uint32_t key_bytes);

  Link search(Key key) const { return sized_.search(*this, key).link; }
  Node& node(Link link) const;
  std::uint64_t* key_of(Link link) const;
  Link& head(std::uint32_t bucket) const { return buckets_.data<Link>()[bucket]; }
  Link& link_to(Link target) const;

  Neighbours& neighbours(Link link) const { return ring_.data<Neighbours>()[link]; }

  // For the copied key. Its place in the ring is just after the entry that it replaces, or first.
  Link allocate(Found old);
  void release(Link link);

  bool take_mark(Link link) noexcept override;
  bool is_marked(Link link) const noexcept override;
  void evict(Link link) noexcept override;

  std::uint32_t key_bytes_;
  std::uint64_t node_bytes_;
  unsigned bucket_shift_;
  bool evicts_;
  bool is_per_cpu_;
  vm::KeySeeds seeds_;
  Sized sized_;
  ValuePool pool_;  // One more than the capacity, so that a full map can replace a value.
  Mapping nodes_;
  Mapping buckets_;
  Mapping ring_;

  BriefMutex mutex_;
  std::vector<std::uint64_t> copied_key_;
  std::uint32_t size_ = 0;
  Link last_fresh_ = 0;
  Link free_list_ = 0;
  std::optional<Lru> lru_;
};

}  // namespace skep::ukernel
