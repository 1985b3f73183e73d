#pragma once

#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>

#include "engine/bpf_kernel.h"
#include "vm/map_base.h"
#include "vm/registry.h"

namespace skep::ukernel {

// In place of a CPU: the value comes from user space, and a per-CPU one has every CPU's copy.
inline constexpr std::uint32_t kFromUser = ~0U;

// Whether a map may take more memory than it needs, so as to be faster.
enum class Footprint : std::uint8_t { kSmall, kRoomy };

class ValuePool;

// A map in our own memory. The virtual functions are what programs use, and each fails as the
// kernel's does for a type that lacks it. Map's operations add user space's rights to them.
class UserMap : public vm::MapBase, public std::enable_shared_from_this<UserMap> {
 public:
  using MapBase::MapBase;
  using Key = const std::uint8_t*;

  // What a lookup leaves in r0: the address of a value, a map, or 0.
  virtual std::uint64_t find(Key /*key*/, std::uint32_t /*cpu*/) noexcept { return 0; }

  // The same, but it does not count as a use of an LRU map's entry.
  virtual std::uint64_t find_quietly(Key key, std::uint32_t cpu) noexcept { return find(key, cpu); }

  // Also pushes onto a queue, a stack or a bloom filter, which ignore `key`.
  virtual int store(Key /*key*/, const std::uint8_t* /*value*/, std::uint64_t /*flags*/,
                    std::uint32_t /*cpu*/) noexcept {
    return -kNotSupported;
  }
  virtual int remove(Key /*key*/) noexcept { return -kNotSupported; }

  // Copy a value out in user space's form. They also peek and pop.
  virtual int read(Key /*key*/, std::uint8_t* /*value*/) noexcept { return -kNotSupported; }
  virtual int read_and_remove(Key /*key*/, std::uint8_t* /*value*/) noexcept {
    return -kNotSupported;
  }

  // A null `key` asks for the first. `key` and `next` may be the same bytes.
  virtual int key_after(Key /*key*/, std::uint8_t* /*next*/) noexcept { return -kNotSupported; }

  // For a timer's callback: the key of the value at this address. False if there is none.
  virtual bool find_key_of(std::uint64_t /*value*/, std::uint8_t* /*key*/) noexcept {
    return false;
  }

  // Null unless its values are in one.
  virtual ValuePool* pool() { return nullptr; }

  // Of a hash table: adds the keys in one bucket to `keys`. False if there is no such bucket.
  virtual bool list_bucket(std::uint32_t /*bucket*/, Bytes& /*keys*/) { return false; }

  // Where the pages lie that mmap(2) shows of it. It is asked for whole pages.
  virtual int find_pages(const PageRequest& request, std::uint8_t*& pages);

  // For another process to map: makes an empty memfd hold its pages, while those are still zero.
  virtual bool is_mappable() const { return (spec().flags & map_flag::kMappable) != 0; }
  virtual bool move_pages_to(int memfd);
  virtual int check_pages(const PageRequest& request);

  // Whether its values hold anything that the kernel manages, and so cannot be frozen or mapped.
  bool has_special_fields() const;

  // The memory that it takes when it is full.
  virtual std::uint64_t most_bytes() const = 0;

  int lookup(ByteView key, MutableByteView value) final;
  int update(ByteView key, ByteView value, std::uint64_t flags) override;
  int erase(ByteView key) final;
  int take(ByteView key, MutableByteView value) final;
  int next_key(ByteView key, MutableByteView next) final;
  int freeze() final;
  std::uint64_t drain(const EventSink& /*sink*/) override { return 0; }

  using MapBase::is_frozen;

  // Its users are the descriptors, pins and mappings that hold it, and not the programs and maps.
  void add_user() { ++users_; }
  bool has_users() const { return users_ != 0; }

  // Whether it was the last.
  bool drop_user() {
    if (--users_ != 0) return false;
    on_last_user();
    return true;
  }

  std::atomic<std::uint32_t> writable_mappings = 0;

 private:
  virtual void on_last_user() {}

  bool user_may_read() const { return (spec().flags & map_flag::kUserWriteOnly) == 0; }
  bool user_may_write() const {
    return !is_frozen() && (spec().flags & map_flag::kUserReadOnly) == 0;
  }
  bool fits(ByteView key, ByteView value) const {
    return key.size() == spec().key_bytes && value.size() == user_value_bytes();
  }

  std::atomic<std::uint32_t> users_ = 0;
};

// find_pages() for a map that has just these.
int select_pages(MutableByteView all, const PageRequest& request, std::uint8_t*& pages);

// Checks the flags of an element's command, of which the low half may have only those `allowed`.
int check_element_flags(const MapSpec& spec, std::uint64_t flags, std::uint32_t allowed);

// The CPU that BPF_F_CPU names.
constexpr std::uint32_t cpu_in(std::uint64_t flags) { return flags >> 32; }
inline constexpr std::uint64_t kCpuFlags = uapi::BPF_F_CPU | uapi::BPF_F_ALL_CPUS;

// By the number that its reference ends in. Every map of a user engine is a UserMap.
inline UserMap* find_map_by_id(const vm::Registry& registry, std::uint32_t id) noexcept {
  return static_cast<UserMap*>(registry.maps.find(id));
}

inline std::uint32_t index_in(UserMap::Key key) { return read_unaligned<std::uint32_t>(key); }

// key_after() for a map whose keys are all the indices below `count`.
int index_after(UserMap::Key key, std::uint32_t count, std::uint8_t* next);

// What kNoExist and kExist demand of a key that is, or is not, there.
constexpr int check_presence(std::uint64_t flags, bool present) {
  const std::uint64_t demand = flags & (update_flag::kNoExist | update_flag::kExist);
  if (present) return demand == update_flag::kNoExist ? -EEXIST : 0;
  return demand == update_flag::kExist ? -ENOENT : 0;
}

}  // namespace skep::ukernel
