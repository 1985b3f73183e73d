#pragma once

#include <cstdint>
#include <cstring>
#include <optional>

#include "base/mapping.h"
#include "base/pinned.h"
#include "object/map_spec.h"
#include "ukernel/maps/special_fields.h"
#include "ukernel/maps/user_map.h"
#include "ukernel/world/orphans.h"
#include "vm/region.h"

namespace skep::ukernel {

// Where a value's `struct bpf_spin_lock` lies, if it has one.
std::optional<std::uint32_t> find_spin_lock(const MapSpec& spec);

// What the heap takes for a small block, and at most adds to a larger one.
inline constexpr std::uint64_t kLeastHeapBlockBytes = 32;

// Zeroed memory for `count` items. Refuses more than a map may take.
Mapping allocate_items(std::uint64_t count, std::uint64_t item_bytes);

// Zeroes what allocate_items gave, at a cost that follows the pages that were written.
void clear_items(MutableByteView items);
inline void clear_items(const Mapping& items) { clear_items({items.data(), items.size()}); }

// As memmove(), from what a program has just written field by field. A wide load of that would
// have to wait until the stores had reached the cache.
inline void copy_fresh_bytes(std::uint8_t* target, const std::uint8_t* source, std::size_t bytes) {
  constexpr std::size_t kMostBytes = 32;
  if (bytes > kMostBytes || bytes % 4 != 0 || address_of(target) - address_of(source) < bytes) {
    std::memmove(target, source, bytes);
    return;
  }
  for (std::size_t offset = 0; offset < bytes; offset += 4)
    write_unaligned(target + offset, read_unaligned<std::uint32_t>(source + offset));
}

// The values of one map, apart from its keys and links, so that no program can reach those.
// A per-CPU map has a whole run of values for each CPU in turn.
class ValuePool : Pinned {
 public:
  ValuePool(const MapSpec& spec, std::uint64_t count);
  ~ValuePool() { discard_all(); }

  void leave_orphans_to(std::shared_ptr<Orphans> orphans) { orphans_ = std::move(orphans); }
  bool holds_kptrs() const { return holds_kptrs_; }
  std::uint32_t index_of(std::uint64_t value) const {
    return (value - region_.begin) / region_.stride % count_;
  }

  // Each cancels timers, and lets go of kptrs, lists and trees.
  void discard(std::uint32_t index, bool only_timers = false) const {
    if (!fields_.empty()) discard_fields(index, only_timers);
  }
  void discard_all() const;

  const vm::Region& region() const { return region_; }
  std::uint64_t bytes() const { return memory_.size(); }
  std::uint64_t cpu_stride() const { return cpu_stride_; }

  std::uint8_t* at(std::uint32_t index, std::uint32_t cpu) const {
    return memory_.data() + index * region_.stride + cpu * cpu_stride_;
  }

  // Whether these are valid flags for an update of such a value.
  bool accepts(std::uint64_t flags, std::uint32_t cpu) const;

  // `cpu` may be kFromUser. The fields that the kernel manages are never copied.
  void write(std::uint32_t index, const std::uint8_t* value, std::uint32_t cpu,
             std::uint64_t flags) const {
    if (!fields_.empty() || lock_offset_ || cpu == kFromUser)
      return write_with_care(index, value, cpu, flags);
    copy_fresh_bytes(at(index, cpu), value, region_.piece_bytes);
  }

  // Makes a value that was in use before look new to the other CPUs.
  void recycle(std::uint32_t index) const;

  // In user space's form.
  void read(std::uint32_t index, std::uint8_t* value) const;

 private:
  void discard_fields(std::uint32_t index, bool only_timers) const;
  void write_with_care(std::uint32_t index, const std::uint8_t* value, std::uint32_t cpu,
                       std::uint64_t flags) const;
  void copy(std::uint8_t* target, const std::uint8_t* source) const;

  std::uint64_t count_;
  std::uint32_t cpus_;
  std::vector<OwnedField> fields_;
  bool holds_kptrs_;
  std::shared_ptr<Orphans> orphans_;
  std::uint64_t cpu_stride_ = 0;
  std::optional<std::uint32_t> lock_offset_;
  Mapping memory_;
  vm::Region region_;
};

}  // namespace skep::ukernel
