#pragma once

#include <utility>

#include "ukernel/maps/user_map.h"
#include "ukernel/maps/value_pool.h"

namespace skep::ukernel {

// An array, or a per-CPU array.
class ArrayMap final : public UserMap {
 public:
  explicit ArrayMap(MapSpec given) : UserMap(std::move(given)), pool_(spec(), spec().max_entries) {}

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override {
    return holds(key) ? address_of(pool_.at(index_in(key), cpu)) : 0;
  }

  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override {
    // A program hears that there is no lock to take only after the other errors.
    if (!pool_.accepts(cpu == kFromUser ? flags : flags & ~update_flag::kLock, cpu)) return -EINVAL;
    if (!holds(key)) return -E2BIG;
    if (const int status = check_presence(flags, true); status != 0) return status;
    if (!pool_.accepts(flags, cpu)) return -EINVAL;
    pool_.write(index_in(key), value, cpu, flags);
    return 0;
  }

  int remove(Key /*key*/) noexcept override { return -EINVAL; }

  int read(Key key, std::uint8_t* value) noexcept override {
    if (!holds(key)) return -ENOENT;
    pool_.read(index_in(key), value);
    return 0;
  }

  int key_after(Key key, std::uint8_t* next) noexcept override {
    return index_after(key, spec().max_entries, next);
  }

  bool find_key_of(std::uint64_t value, std::uint8_t* key) noexcept override {
    write_unaligned(key, pool_.index_of(value));
    return true;
  }

  ValuePool* pool() override { return &pool_; }
  bool holds_kptrs() const override { return pool_.holds_kptrs(); }
  const vm::Region* values() const override { return &pool_.region(); }
  vm::MapLayout layout() const override { return vm::ArrayLayout{}; }
  std::uint64_t most_bytes() const override { return pool_.bytes(); }

  MutableByteView memory() override {
    return {pool_.at(0, 0), pool_.region().stride * pool_.region().count};
  }

  bool reset() override {
    clear_items(memory());
    return true;
  }

 private:
  bool holds(Key key) const { return index_in(key) < spec().max_entries; }

  ValuePool pool_;
};

}  // namespace skep::ukernel
