// The commands for one element of a map. A descriptor has rights of its own, so these go past
// Map's operations to the ones that programs use.

#include <algorithm>

#include "ukernel/maps/event_maps.h"
#include "ukernel/maps/value_pool.h"
#include "ukernel/spin_lock.h"
#include "ukernel/syscalls/command.h"
#include "ukernel/syscalls/real_files.h"
#include "ukernel/syscalls/struct_ops.h"

namespace skep::ukernel {
namespace {

using Element = uapi::map_elem_attr;

Bytes read_key(const Command& command, UserMap& map, std::uint64_t address) {
  require(map.spec().key_bytes != 0 || address == 0, EINVAL);
  Bytes key = command.read(address, map.spec().key_bytes);
  if (!command.process().is_ours()) look_at_real_files(command, map, key);
  return key;
}

// Not by read(), which would wait for the map's own lock while it held the value's.
int read_under_lock(UserMap& map, ByteView key, MutableByteView value, std::uint32_t lock_offset) {
  const std::uint64_t found = map.find_quietly(key.data(), 0);
  if (found == 0) return map.read(key.data(), value.data());
  auto& lock = *pointer_to<std::uint32_t>(found + lock_offset);
  const bool is_held = acquire_spin_lock(lock);
  std::copy_n(pointer_to(found), value.size(), value.begin());
  if (is_held) release_spin_lock(lock);
  std::ranges::fill(value.subspan(lock_offset, kSpinLockBytes), 0);
  return 0;
}

// Such a map takes an id, where user space gives a descriptor. What is wrong with that is found
// only after the key and the flags, so a bad one goes in as the id that nothing has.
template <typename T>
int store_object(const Command& command, UserMap& map, ByteView key, ByteView value,
                 std::uint64_t flags) {
  const std::optional<OpenFile> file = command.process().find(index_in(value.data()));
  const auto* object = file ? std::get_if<std::shared_ptr<T>>(&file->object) : nullptr;
  const std::uint32_t id = object == nullptr ? 0 : (*object)->id();
  const int status = map.store(key.data(), bytes_of(id).data(), flags, kFromUser);
  return status == -EBADF && file ? -EINVAL : status;
}

}  // namespace

std::shared_ptr<UserMap> open_map_for(const Command& command, std::uint32_t fd, Use use) {
  const OpenFile file = command.file(fd);
  std::shared_ptr<UserMap> map = Command::object_in<UserMap>(file);
  require(use == Use::kWrite || file.may_read, EPERM);
  require(use == Use::kRead || (file.may_write && !map->is_frozen()), EPERM);
  return map;
}

std::size_t user_value_bytes(const UserMap& map, std::uint64_t flags) {
  return (flags & kCpuFlags) != 0 ? map.spec().value_bytes : map.user_value_bytes();
}

int read_element(UserMap& map, ByteView key, MutableByteView value, std::uint64_t flags) {
  if ((flags & update_flag::kLock) != 0)
    return read_under_lock(map, key, value, find_spin_lock(map.spec()).value_or(0));
  if ((flags & uapi::BPF_F_CPU) == 0) return map.read(key.data(), value.data());
  Bytes all(map.user_value_bytes());
  const int status = map.read(key.data(), all.data());
  std::ranges::copy(slice(all, cpu_in(flags) * round_up(value.size(), 8), value.size()),
                    value.begin());
  return status;
}

int write_element(const Command& command, UserMap& map, ByteView key, ByteView value,
                  std::uint64_t flags) {
  if (auto* operations = dynamic_cast<StructOpsMap*>(&map))
    return update_struct_ops(command, *operations, key, value, flags);
  if (map.spec().type == MapType::kPerfEventArray) {
    return static_cast<PerfEventArray&>(map).store_event(
        key.data(), command.find<PerfEvent>(index_in(value.data())), flags);
  }
  if (!command.process().is_ours() && holds_real_files(map))
    return store_real_file(command, map, key, value, flags);
  switch (info(map.spec().type).contents) {
    case MapContents::kPrograms: return store_object<UserProgram>(command, map, key, value, flags);
    case MapContents::kMaps: return store_object<UserMap>(command, map, key, value, flags);
    default: return map.store(key.data(), value.data(), flags, kFromUser);
  }
}

int commands::map_lookup_elem(const Command& command) {
  const auto given = command.attributes<Element>();
  const std::shared_ptr<UserMap> map = open_map_for(command, given.map_fd, Use::kRead);
  require_success(
      check_element_flags(map->spec(), given.flags, uapi::BPF_F_LOCK | uapi::BPF_F_CPU));
  const Bytes key = read_key(command, *map, given.key);
  Bytes value(user_value_bytes(*map, given.flags));
  // What comes back for a socket is its cookie, which has 8 bytes.
  require(command.process().is_ours() || !holds_real_files(*map) || value.size() == 8,
          map->spec().type == MapType::kCgroupArray ? kNotSupported : ENOSPC);
  const bool only_tests = map->spec().type == MapType::kBloomFilter;
  if (only_tests) command.read_into(given.value, value);
  const int status = read_element(*map, key, value, given.flags);
  if (status == 0 && !only_tests) command.write(given.value, value);
  return status;
}

int commands::map_update_elem(const Command& command) {
  const auto given = command.attributes<Element>();
  const std::shared_ptr<UserMap> map = open_map_for(command, given.map_fd, Use::kWrite);
  require_success(check_element_flags(map->spec(), given.flags, ~0U));
  const Bytes key = read_key(command, *map, given.key);
  const Bytes value = command.read(given.value, user_value_bytes(*map, given.flags));
  return write_element(command, *map, key, value, given.flags);
}

int commands::map_delete_elem(const Command& command) {
  const auto given = command.attributes_through(&Element::key);
  const std::shared_ptr<UserMap> map = open_map_for(command, given.map_fd, Use::kWrite);
  return map->remove(read_key(command, *map, given.key).data());
}

int commands::map_lookup_and_delete_elem(const Command& command) {
  const auto given = command.attributes<Element>();
  require((given.flags & ~update_flag::kLock) == 0, EINVAL);
  const std::shared_ptr<UserMap> map = open_map_for(command, given.map_fd, Use::kBoth);
  require_success(check_element_flags(map->spec(), given.flags, uapi::BPF_F_LOCK));
  const Bytes key = read_key(command, *map, given.key);
  Bytes value(map->user_value_bytes());
  const int status = map->read_and_remove(key.data(), value.data());
  if (status == 0) command.write(given.value, value);
  return status;
}

int commands::map_get_next_key(const Command& command) {
  const auto given = command.attributes_through(&Element::next_key);
  const std::shared_ptr<UserMap> map = open_map_for(command, given.map_fd, Use::kRead);
  const Bytes key = given.key == 0 ? Bytes() : read_key(command, *map, given.key);
  Bytes next(map->spec().key_bytes);
  const int status = map->key_after(key.empty() ? nullptr : key.data(), next.data());
  if (status == 0) command.write(given.next_key, next);
  return status;
}

int commands::map_freeze(const Command& command) {
  const OpenFile file = command.file(command.attributes_through(&Element::map_fd).map_fd);
  const std::shared_ptr<UserMap> map = Command::object_in<UserMap>(file);
  return file.may_write || map->has_special_fields() ? map->freeze() : -EPERM;
}

}  // namespace skep::ukernel
