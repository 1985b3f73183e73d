// Linux's LRU is an approximation with two lists. A program's lookup only marks an entry. When room
// is needed, a short scan moves marked entries to the active list and unmarked ones to the inactive
// list, and then a batch of the oldest inactive entries is evicted.
//
// By default all CPUs have one pool of these lists in common. Each CPU takes a batch of free room
// from it at a time, and keeps its new entries pending until that is used up. So a map evicts
// before it is full, and if other CPUs hold all the room, a CPU steals from them. With
// BPF_F_NO_COMMON_LRU, each CPU has a pool, and its share of the room, to itself.
//
// One free slot is as good as another, so room is only counted, and an empty map costs nothing.

#include "ukernel/maps/lru.h"

#include <algorithm>

#include "base/host.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kCommonBatch = 128;
constexpr std::uint32_t kPerCpuBatch = 4;
constexpr std::uint32_t kListsPerCpu = 3;

}  // namespace

std::uint32_t Lru::capacity_of(const MapSpec& spec) {
  return (spec.flags & map_flag::kNoCommonLru) == 0 ? spec.max_entries
                                                    : round_up(spec.max_entries, possible_cpus());
}

Lru::Lru(const MapSpec& spec, Entries& entries, Entry last)
    : entries_(entries),
      is_common_((spec.flags & map_flag::kNoCommonLru) == 0),
      cpus_(possible_cpus()),
      capacity_(capacity_of(spec)),
      batch_(is_common_ ? std::clamp(capacity_ / cpus_ / 2, 1U, kCommonBatch) : kPerCpuBatch),
      scan_length_(is_common_ ? kCommonBatch : kPerCpuBatch),
      first_list_(last + 1),
      nodes_(allocate_items(first_list_ + cpus_ * kListsPerCpu, sizeof(Node))) {
  reset();
}

void Lru::reset() {
  if (!pools_.empty()) clear_items(nodes_);
  pools_.clear();
  locals_.clear();
  for (List list = first_list_; list < first_list_ + cpus_ * kListsPerCpu; ++list)
    node(list) = {list, list, 0};
  for (std::uint32_t cpu = 0; cpu < cpus_; ++cpu) {
    const List first = first_list_ + cpu * kListsPerCpu;
    if (cpu == 0 || !is_common_)
      pools_.push_back({first, first + 1, first + 1, is_common_ ? capacity_ : capacity_ / cpus_});
    locals_.push_back({first + 2, 0, cpu});
  }
}

std::uint32_t Lru::cpu_of(Entry entry) const {
  return (node(entry).list_or_size - first_list_) / kListsPerCpu;
}

void Lru::push(Entry entry, List list) {
  node(entry) = {list, node(list).older, list};
  node(node(list).older).newer = entry;
  node(list).older = entry;
  ++node(list).list_or_size;
}

void Lru::unlink(Entry entry) {
  const auto [newer, older, list] = node(entry);
  Pool& pool = pools_[is_common_ ? 0 : cpu_of(entry)];
  if (pool.hand == entry) pool.hand = newer;
  node(newer).older = older;
  node(older).newer = newer;
  --node(list).list_or_size;
}

void Lru::move(Entry entry, List list) {
  unlink(entry);
  push(entry, list);
}

void Lru::evict(Entry entry) {
  unlink(entry);
  entries_.evict(entry);
}

void Lru::age(Pool& pool) {
  if (size_of(pool.inactive) < size_of(pool.active)) {
    for (std::uint32_t left = std::min(size_of(pool.active), scan_length_); left > 0; --left) {
      const Entry entry = oldest_in(pool.active);
      move(entry, entries_.take_mark(entry) ? pool.active : pool.inactive);
    }
  }
  // The hand goes round the inactive list, from old to new, and at most once.
  for (std::uint32_t left = std::min(size_of(pool.inactive), scan_length_); left > 0; --left) {
    const Entry entry = pool.hand == pool.inactive ? oldest_in(pool.inactive) : pool.hand;
    pool.hand = node(entry).newer;
    if (entries_.take_mark(entry)) move(entry, pool.active);
  }
}

// Returns how many it evicted, which is at least one unless the pool is empty.
std::uint32_t Lru::shrink(Pool& pool, std::uint32_t wanted) {
  std::uint32_t evicted = 0;
  for (std::uint32_t left = std::min(size_of(pool.inactive), scan_length_);
       left > 0 && evicted < wanted; --left) {
    const Entry entry = oldest_in(pool.inactive);
    if (entries_.take_mark(entry)) {
      move(entry, pool.active);
    } else {
      evict(entry);
      ++evicted;
    }
  }
  const List last_resort = size_of(pool.inactive) != 0 ? pool.inactive : pool.active;
  if (evicted != 0 || size_of(last_resort) == 0) return evicted;
  evict(oldest_in(last_resort));
  return 1;
}

[[gnu::noinline, gnu::flatten]] void Lru::refill(Local& local) {
  Pool& pool = pools_.front();
  while (size_of(local.pending) != 0) {
    const Entry entry = oldest_in(local.pending);
    move(entry, entries_.take_mark(entry) ? pool.active : pool.inactive);
  }
  age(pool);
  local.free = std::min(pool.free, batch_);
  pool.free -= local.free;
  if (local.free < batch_) local.free += shrink(pool, batch_ - local.free);
}

// The common pool is empty, so some CPU has room or a pending entry.
[[gnu::noinline]] void Lru::steal(Local& thief) {
  while (thief.free == 0) {
    Local& victim = locals_[thief.next_victim];
    thief.next_victim = (thief.next_victim + 1) % cpus_;
    if (victim.free != 0) {
      --victim.free;
    } else if (size_of(victim.pending) != 0) {
      Entry entry = oldest_in(victim.pending);
      while (entry != victim.pending && entries_.is_marked(entry)) entry = node(entry).newer;
      evict(entry == victim.pending ? oldest_in(victim.pending) : entry);
    } else {
      continue;
    }
    ++thief.free;
  }
}

void Lru::make_room(std::uint32_t cpu) noexcept {
  if (is_common_) {
    if (locals_[cpu].free != 0) return;
    refill(locals_[cpu]);
    steal(locals_[cpu]);
    return;
  }
  Pool& pool = pools_[cpu];
  age(pool);
  if (pool.free == 0) pool.free = shrink(pool, batch_);
}

void Lru::add(Entry entry, std::uint32_t cpu) noexcept {
  --(is_common_ ? locals_[cpu].free : pools_[cpu].free);
  push(entry, is_common_ ? locals_[cpu].pending : pools_[cpu].inactive);
}

// Its room goes back to where the entry was.
void Lru::remove(Entry entry) noexcept {
  const std::uint32_t cpu = cpu_of(entry);
  ++(node(entry).list_or_size == locals_[cpu].pending ? locals_[cpu].free : pools_[cpu].free);
  unlink(entry);
}

}  // namespace skep::ukernel
