#include "ukernel/maps/reference_maps.h"

#include <utility>

namespace skep::ukernel {
namespace {

constexpr std::uint32_t kReferenceBytes = sizeof(std::uint64_t);

MapSpec storage_for(const MapSpec& spec) {
  return {.name = spec.name,
          .type = MapType::kHash,
          .key_bytes = spec.key_bytes,
          .value_bytes =
              info(spec.type).contents == MapContents::kMaps ? kReferenceBytes : spec.value_bytes,
          .max_entries = spec.max_entries,
          .flags = map_flag::kProgramReadOnly};
}

// Programs are checked against the inner spec, so every inner map must look like it. Only an
// array's length is part of that, and not even its if it has the flag that says so.
bool can_stand_for(const MapSpec& map, const MapSpec& inner) {
  const bool length_matters = info(inner.type).contents == MapContents::kIndexed &&
                              (inner.flags & map_flag::kInnerMap) == 0;
  return map.type == inner.type && map.key_bytes == inner.key_bytes &&
         map.value_bytes == inner.value_bytes && map.flags == inner.flags &&
         (!length_matters || map.max_entries == inner.max_entries);
}

}  // namespace

SparseMap::SparseMap(MapSpec given) : UserMap(std::move(given)), entries_(storage_for(spec())) {}

int SparseMap::key_after(Key key, std::uint8_t* next) noexcept {
  return is_array() ? index_after(key, spec().max_entries, next) : entries_.key_after(key, next);
}

std::uint64_t NestedMap::find(Key key, std::uint32_t cpu) noexcept {
  const std::uint64_t value = entries().find(key, cpu);
  return value == 0 ? 0 : std::atomic_ref(*pointer_to<std::uint64_t>(value)).load();
}

int NestedMap::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                     std::uint32_t cpu) noexcept {
  if (is_array() && flags != update_flag::kAny) return -EINVAL;
  if (is_past_end(key)) return -E2BIG;
  std::shared_ptr<UserMap> inner = shared_.maps.find(index_in(value));
  if (inner == nullptr) return -EBADF;
  if (!can_stand_for(inner->spec(), *spec().inner)) return -EINVAL;
  std::unique_lock lock(mutex_);
  const int status = entries().store(key, bytes_of(inner->reference()).data(), flags, cpu);
  if (status != 0) return status;
  held_[copy_of(key)] = std::move(inner);
  lock.unlock();
  shared_.registry.rcu().collect();
  return 0;
}

int NestedMap::remove(Key key) noexcept {
  if (is_past_end(key)) return -E2BIG;
  std::unique_lock lock(mutex_);
  const int status = entries().remove(key);
  held_.erase(copy_of(key));
  lock.unlock();
  shared_.registry.rcu().collect();
  return status;
}

int NestedMap::read(Key key, std::uint8_t* value) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto found = held_.find(copy_of(key));
  if (found == held_.end()) return -ENOENT;
  write_unaligned(value, found->second->id());
  return 0;
}

std::uint64_t NestedMap::most_bytes() const {
  constexpr std::uint64_t kHeapBytesPerEntry = 4 * kLeastHeapBlockBytes;
  return SparseMap::most_bytes() + spec().max_entries * (kHeapBytesPerEntry + spec().key_bytes);
}

bool NestedMap::reset() {
  held_.clear();
  return SparseMap::reset();
}

int RedirectMap::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                       std::uint32_t cpu) noexcept {
  if (flags > update_flag::kExist) return -EINVAL;
  if (is_past_end(key)) return -E2BIG;
  const bool holds_sockets = spec().type == MapType::kXskmap;
  const bool always_present = is_array() && !holds_sockets;
  if (always_present && flags == update_flag::kNoExist) return -EEXIST;
  // Device 0, or a queue of length 0, empties the slot.
  if (index_in(value) == 0 && !holds_sockets) return is_array() ? remove(key) : -EINVAL;
  const bool ignores_demand = flags == update_flag::kExist && !holds_sockets;
  return entries().store(key, value, ignores_demand ? update_flag::kAny : flags, cpu);
}

int RedirectMap::remove(Key key) noexcept {
  if (is_past_end(key)) return -EINVAL;
  const int status = entries().remove(key);
  return is_array() ? 0 : status;
}

}  // namespace skep::ukernel
