#pragma once

#include <memory>

#include "ukernel/maps/hash_map.h"

// Maps whose keys or values are the kernel's objects. Where Linux takes a descriptor for one, these
// take its own number: a pid, an inode's number, a cgroup's id or a socket's cookie.
namespace skep::ukernel {

class World;

// The storage of them all.
class ObjectMap : public UserMap {
 public:
  ObjectMap(MapSpec given, std::uint32_t capacity);

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override {
    return entries_.find(key, cpu);
  }
  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override {
    return entries_.store(key, value, flags, cpu);
  }
  int remove(Key key) noexcept override { return entries_.remove(key); }
  int read(Key key, std::uint8_t* value) noexcept override { return entries_.read(key, value); }
  int key_after(Key key, std::uint8_t* next) noexcept override {
    return entries_.key_after(key, next);
  }
  const vm::Region* values() const override { return entries_.values(); }
  ValuePool* pool() override { return entries_.pool(); }
  bool holds_kptrs() const override { return entries_.holds_kptrs(); }
  std::uint64_t most_bytes() const override { return entries_.most_bytes(); }
  bool reset() override { return entries_.reset(); }

 private:
  HashMap entries_;
};

// A value for each socket, task, inode or cgroup that a program has asked for one.
class LocalStorage final : public ObjectMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kSkStorage,     MapType::kTaskStorage,
                                     MapType::kInodeStorage,  MapType::kCgrpStorage,
                                     MapType::kCgroupStorage, MapType::kPercpuCgroupStorage};

  explicit LocalStorage(const MapSpec& given);

  // A new value is zeroes, unless `first` is given. 0 if there is no room.
  std::uint64_t find_or_add(Key key, const std::uint8_t* first, std::uint32_t cpu) noexcept;
};

// Its values are the ids of cgroups.
class CgroupArray final : public ObjectMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kCgroupArray};

  explicit CgroupArray(const MapSpec& given) : ObjectMap(given, given.max_entries) {}

  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
};

class StackMap final : public ObjectMap {
 public:
  static constexpr MapTypeSet kTypes{MapType::kStackTrace};

  explicit StackMap(const MapSpec& given) : ObjectMap(given, given.max_entries) {}

  int store(Key /*key*/, const std::uint8_t* /*value*/, std::uint64_t /*flags*/,
            std::uint32_t /*cpu*/) noexcept override {
    return -EINVAL;
  }

  // Returns the id of a whole value, or an error.
  std::int64_t add(ByteView stack, bool replaces) noexcept;
};

// Null for any other type.
std::unique_ptr<UserMap> make_object_map(const MapSpec& spec, World& world);

}  // namespace skep::ukernel
