#include "ukernel/maps/object_maps.h"

#include <algorithm>
#include <bit>

#include "ukernel/maps/arena.h"
#include "ukernel/network/socket_maps.h"
#include "vm/hashing.h"

namespace skep::ukernel {
namespace {

MapSpec as_hash_map(MapSpec spec, std::uint32_t capacity) {
  spec.type = info(spec.type).per_cpu ? MapType::kPercpuHash : MapType::kHash;
  spec.max_entries = capacity;
  return spec;
}

std::uint32_t count_owners(const MapSpec& spec) {
  constexpr std::uint32_t kMostOwners = 16384;
  constexpr std::uint32_t kMostBytes = 16 << 20;
  return std::min(kMostOwners, kMostBytes / spec.value_bytes);
}

}  // namespace

ObjectMap::ObjectMap(MapSpec given, std::uint32_t capacity)
    : UserMap(std::move(given)), entries_(as_hash_map(spec(), capacity)) {}

LocalStorage::LocalStorage(const MapSpec& given) : ObjectMap(given, count_owners(given)) {}

std::uint64_t LocalStorage::find_or_add(Key key, const std::uint8_t* first,
                                        std::uint32_t cpu) noexcept {
  if (const std::uint64_t found = find(key, cpu)) return found;
  const Bytes zeroes(spec().value_bytes);
  store(key, first == nullptr ? zeroes.data() : first, update_flag::kNoExist, cpu);
  return find(key, cpu);
}

int CgroupArray::store(Key key, const std::uint8_t* value, std::uint64_t flags,
                       std::uint32_t cpu) noexcept {
  if (flags != update_flag::kAny) return -EINVAL;
  return index_in(key) < spec().max_entries ? ObjectMap::store(key, value, flags, cpu) : -E2BIG;
}

// As in Linux, a stack's id is its bucket, so two stacks may collide long before the map is full.
std::int64_t StackMap::add(ByteView stack, bool replaces) noexcept {
  const std::uint32_t id = (vm::hash_bytes(stack.data(), stack.size(), vm::kGoldenRatio) >> 32) &
                           (std::bit_ceil(spec().max_entries) - 1);
  const Key key = bytes_of(id).data();
  if (const std::uint64_t old = find(key, 0)) {
    if (std::equal(stack.begin(), stack.end(), pointer_to(old))) return id;
    if (!replaces) return -EEXIST;
  }
  return ObjectMap::store(key, stack.data(), update_flag::kAny, 0) == 0 ? std::int64_t{id}
                                                                        : -ENOMEM;
}

std::unique_ptr<UserMap> make_object_map(const MapSpec& spec, World& world) {
  if (SocketMap::kTypes.contains(spec.type)) return std::make_unique<SocketMap>(spec, world);
  if (LocalStorage::kTypes.contains(spec.type)) return std::make_unique<LocalStorage>(spec);
  switch (spec.type) {
    case MapType::kCgroupArray: return std::make_unique<CgroupArray>(spec);
    case MapType::kStackTrace: return std::make_unique<StackMap>(spec);
    case MapType::kArena: return std::make_unique<Arena>(spec);
    default: return nullptr;
  }
}

}  // namespace skep::ukernel
