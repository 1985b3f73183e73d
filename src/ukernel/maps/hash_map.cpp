// A chained hash table whose lookups take no lock. The JIT inlines them, so the hash
// and the nodes must stay as vm::HashLayout describes them.
//
// Writers take a lock and readers none. Nodes are reused but never freed, so a reader is always
// on a valid node, though perhaps one that has just moved to another chain. Every chain therefore
// ends in its own bucket's number, and a reader that ends up elsewhere starts again.
//
// The entries also form a ring, newest first, which only the lock's holder uses. So the next key
// costs the same however sparse the table is, and a walk never meets what was added during it.

#include "ukernel/maps/hash_map.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "vm/hashing.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kChainEnd = vm::HashLayout::kChainEnd;

bool is_node(std::uint32_t link) { return static_cast<std::int32_t>(link) > 0; }

template <typename T>
T observe(T& shared) {
  return std::atomic_ref(shared).load(std::memory_order_acquire);
}

template <typename T>
void publish(T& shared, std::type_identity_t<T> value) {
  std::atomic_ref(shared).store(value, std::memory_order_release);
}

std::uint32_t checked_capacity(const MapSpec& spec) {
  if (spec.max_entries >= kChainEnd / 2) refuse("a hash map holds fewer than 2^30 entries");
  return Lru::capacity_of(spec);
}

// A key that is not first in its chain costs a mispredicted branch, so a small table has more.
unsigned bucket_bits(std::uint32_t capacity, Footprint footprint) {
  constexpr unsigned kMostSparseBits = 18;
  const unsigned bits = std::bit_width(capacity);
  return footprint == Footprint::kRoomy && bits < kMostSparseBits ? bits + 1 : bits;
}

}  // namespace

HashMap::HashMap(MapSpec given, Footprint footprint)
    : UserMap(std::move(given)),
      key_bytes_(spec().key_bytes),
      node_bytes_(sizeof(Node) + round_up<std::uint64_t>(key_bytes_, 8)),
      bucket_shift_(64 - bucket_bits(checked_capacity(spec()), footprint)),
      evicts_(spec().type == MapType::kLruHash || spec().type == MapType::kLruPercpuHash),
      is_per_cpu_(info(spec().type).per_cpu),
      seeds_(vm::choose_key_seeds(this)),
      sized_(choose_sized<2, 4, 6, 8, 12, 16, 20, 24, 32, 36, 40, 64, 128, 256>(key_bytes_)),
      pool_(spec(), checked_capacity(spec()) + 1),
      nodes_(allocate_items(checked_capacity(spec()) + 2, node_bytes_)),
      buckets_(allocate_items(std::uint64_t{1} << (64 - bucket_shift_), sizeof(Link))),
      ring_(Mapping::zeroed((checked_capacity(spec()) + std::uint64_t{2}) * sizeof(Neighbours))),
      copied_key_((key_bytes_ + 7) / 8) {
  if (evicts_) lru_.emplace(spec(), static_cast<Entries&>(*this), checked_capacity(spec()) + 1);
  // A new entry is cleared on every CPU.
  if (is_per_cpu_) set_extra_steps(possible_cpus() * (pool_.region().stride / 8));
}

std::uint64_t HashMap::most_bytes() const {
  return pool_.bytes() + nodes_.size() + buckets_.size() + round_up(ring_.size(), page_bytes()) +
         (lru_ ? lru_->bytes() : 0);
}

bool HashMap::reset() {
  if (lru_) lru_->reset();
  if (last_fresh_ == 0) return true;
  pool_.discard_all();
  for (const Mapping* items : {&nodes_, &buckets_, &ring_}) clear_items(*items);
  size_ = last_fresh_ = free_list_ = 0;
  return true;
}

inline HashMap::Node& HashMap::node(Link link) const {
  return *pointer_to<Node>(address_of(nodes_.data()) + link * node_bytes_);
}

inline std::uint64_t* HashMap::key_of(Link link) const {
  return pointer_to<std::uint64_t>(address_of(&node(link)) + sizeof(Node));
}

template <std::uint32_t kKeyBytes>
inline HashMap::Found HashMap::search_sized(const HashMap& map, Key key) {
  const std::uint32_t key_bytes = kKeyBytes != 0 ? kKeyBytes : map.key_bytes_;
  const std::uint32_t bucket = vm::hash_key(key, key_bytes, map.seeds_) >> map.bucket_shift_;
  const auto matches = [&](Link link) {
    std::uint64_t difference = 0;
#pragma GCC unroll 8
    for (std::uint32_t offset = 0; offset < key_bytes; offset += 8) {
      difference |= observe(map.key_of(link)[offset / 8]) ^ vm::key_word(key, key_bytes, offset);
    }
    return difference == 0;
  };
  while (true) {
    Link link = observe(map.head(bucket));
    if (link == 0) return {0, bucket};
    for (; is_node(link); link = observe(map.node(link).next)) {
      if (matches(link)) return {link, bucket};
    }
    if (link == (kChainEnd | bucket)) return {0, bucket};
  }
}

// Another thread may be changing the program's key.
template <std::uint32_t kKeyBytes>
[[gnu::flatten]] HashMap::Found HashMap::copy_and_search_sized(HashMap& map, Key key) {
  const std::uint32_t key_bytes = kKeyBytes != 0 ? kKeyBytes : map.key_bytes_;
  std::uint64_t* const words = map.copied_key_.data();
#pragma GCC unroll 8
  for (std::uint32_t offset = 0; offset < key_bytes; offset += 8)
    words[offset / 8] = vm::key_word(key, key_bytes, offset);
  return search_sized<kKeyBytes>(map, pointer_to(address_of(words)));
}

template <std::uint32_t kKeyBytes>
[[gnu::flatten]] std::uint64_t HashMap::find_sized(MapBase& base, Key key,
                                                   std::uint32_t cpu) noexcept {
  const auto& map = static_cast<HashMap&>(base);
  const Link link = search_sized<kKeyBytes>(map, key).link;
  if (link == 0) return 0;
  // Writing only when it changes keeps the cache line shared between readers.
  if (map.evicts_ && observe(map.node(link).recently_used) == 0) {
    publish(map.node(link).recently_used, 1);
  }
  return address_of(map.pool_.at(link - 1, cpu));
}

std::uint64_t HashMap::find_quietly(Key key, std::uint32_t cpu) noexcept {
  const Link link = search(key);
  return link == 0 ? 0 : address_of(pool_.at(link - 1, cpu));
}

vm::MapLayout HashMap::layout() const {
  return vm::HashLayout{.find = sized_.find,
                        .seeds = seeds_,
                        .bucket_shift = bucket_shift_,
                        .buckets = address_of(&head(0)),
                        .node_bytes = node_bytes_,
                        .links = address_of(&node(0).next),
                        .keys = address_of(key_of(0)),
                        .use_marks = evicts_ ? address_of(&node(0).recently_used) : 0,
                        .cpu_stride = pool_.cpu_stride()};
}

template <std::uint32_t... kSizes>
HashMap::Sized HashMap::choose_sized(std::uint32_t key_bytes) {
  constexpr std::array kKnown{kSizes...};
  constexpr std::array kChoices{
      Sized{find_sized<kSizes>, search_sized<kSizes>, copy_and_search_sized<kSizes>}...,
      Sized{find_sized<0>, search_sized<0>, copy_and_search_sized<0>}};
  return kChoices.at(std::ranges::find(kKnown, key_bytes) - kKnown.begin());
}

inline HashMap::Link& HashMap::link_to(Link target) const {
  Link* link = &head(node(target).bucket);
  while (*link != target) link = &node(*link).next;
  return *link;
}

inline HashMap::Link HashMap::allocate(Found old) {
  const Link link = free_list_ == 0 ? ++last_fresh_ : free_list_;
  free_list_ = std::exchange(node(link).next_free, 0) & ~kChainEnd;
  node(link).bucket = old.bucket;
  publish(node(link).recently_used, 0);
  std::uint64_t* target = key_of(link);
  for (const std::uint64_t word : copied_key_) publish(*target++, word);
  const Link newer = old.link;
  const Link older = std::exchange(neighbours(newer).older, link);
  neighbours(older).newer = link;
  neighbours(link) = {newer, older};
  return link;
}

void HashMap::release(Link link) {
  pool_.discard(link - 1);
  const auto [newer, older] = neighbours(link);
  neighbours(newer).older = older;
  neighbours(older).newer = newer;
  node(link).next_free = kChainEnd | std::exchange(free_list_, link);
}

bool HashMap::is_marked(Link link) const noexcept { return observe(node(link).recently_used) != 0; }

bool HashMap::take_mark(Link link) noexcept {
  if (!is_marked(link)) return false;
  publish(node(link).recently_used, 0);
  return true;
}

void HashMap::evict(Link link) noexcept {
  Link& place = link_to(link);
  const Link next = node(link).next;
  publish(place, &place == &head(node(link).bucket) && !is_node(next) ? 0 : next);
  release(link);
  --size_;
}

[[gnu::flatten]] int HashMap::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                                    std::uint32_t cpu) noexcept {
  if (!pool_.accepts(flags, cpu)) return -EINVAL;
  const std::uint32_t own_cpu = cpu == kFromUser ? 0 : cpu;
  const std::scoped_lock lock(mutex_);
  // As in Linux, room is made before the key is looked up, and so even that very key may be
  // evicted.
  if (lru_ && (!is_per_cpu_ || check_presence(flags, false) == 0)) lru_->make_room(own_cpu);
  const auto [old, bucket] = sized_.copy_and_search(*this, key);
  if (const int status = check_presence(flags, old != 0); status != 0) return status;
  if (old != 0 &&
      (is_per_cpu_ || spec().type == MapType::kRhash || (flags & update_flag::kLock) != 0)) {
    if (lru_) publish(node(old).recently_used, 1);
    pool_.write(old - 1, value, cpu, flags);
    return 0;
  }
  if (old == 0 && !lru_ && size_ == spec().max_entries) return -E2BIG;

  // A new node even for an old key: whoever holds the old value never sees half of the new one.
  const Link fresh = allocate({old, bucket});
  if (is_per_cpu_) pool_.recycle(fresh - 1);
  pool_.write(fresh - 1, value, cpu, flags & ~update_flag::kLock);
  if (lru_) lru_->add(fresh, own_cpu);
  if (old != 0) {
    publish(node(fresh).next, node(old).next);
    publish(node(fresh).recently_used, evicts_ ? 1 : 0);
    publish(link_to(old), fresh);
    if (lru_) lru_->remove(old);
    release(old);
    return 0;
  }
  publish(node(fresh).next, head(bucket) == 0 ? kChainEnd | bucket : head(bucket));
  publish(head(bucket), fresh);
  ++size_;
  return 0;
}

int HashMap::read(Key key, std::uint8_t* value) noexcept {
  const std::scoped_lock lock(mutex_);
  const Link link = search(key);
  if (link == 0) return -ENOENT;
  pool_.read(link - 1, value);
  return 0;
}

[[gnu::flatten]] int HashMap::read_and_remove(Key key, std::uint8_t* value) noexcept {
  const std::scoped_lock lock(mutex_);
  const Link link = search(key);
  if (link == 0) return -ENOENT;
  if (value != nullptr) pool_.read(link - 1, value);
  if (lru_) lru_->remove(link);
  evict(link);
  return 0;
}

bool HashMap::find_key_of(std::uint64_t value, std::uint8_t* key) noexcept {
  const std::scoped_lock lock(mutex_);
  const Link link = pool_.index_of(value) + 1;
  std::memcpy(key, key_of(link), key_bytes_);
  return search(key) == link;
}

int HashMap::key_after(Key key, std::uint8_t* next) noexcept {
  const std::scoped_lock lock(mutex_);
  const Link current = key == nullptr ? 0 : search(key);
  const Link link = neighbours(current).older;
  if (link == 0) return -ENOENT;
  std::memcpy(next, key_of(link), key_bytes_);
  return 0;
}

bool HashMap::list_bucket(std::uint32_t bucket, Bytes& keys) {
  if (bucket >> (64 - bucket_shift_) != 0) return false;
  const std::scoped_lock lock(mutex_);
  for (Link link = head(bucket); is_node(link); link = node(link).next)
    append(keys, {pointer_to(address_of(key_of(link))), key_bytes_});
  return true;
}

}  // namespace skep::ukernel
