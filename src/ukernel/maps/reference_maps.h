#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "ukernel/maps/hash_map.h"
#include "ukernel/shared.h"

// Maps whose values name something else: another map, or a place to send packets.
namespace skep::ukernel {

// The storage of both. Their array kinds have empty slots, so those are hash maps underneath too.
class SparseMap : public UserMap {
 public:
  explicit SparseMap(MapSpec given);

  int read(Key key, std::uint8_t* value) noexcept override { return entries_.read(key, value); }
  int key_after(Key key, std::uint8_t* next) noexcept override;
  bool list_bucket(std::uint32_t bucket, Bytes& keys) override {
    return entries_.list_bucket(bucket, keys);
  }
  std::uint64_t most_bytes() const override { return entries_.most_bytes(); }
  bool reset() override { return entries_.reset(); }

 protected:
  HashMap& entries() { return entries_; }
  const HashMap& entries() const { return entries_; }
  bool is_array() const {
    return spec().type != MapType::kHashOfMaps && spec().type != MapType::kDevmapHash;
  }
  bool is_past_end(Key key) const { return is_array() && index_in(key) >= spec().max_entries; }

 private:
  HashMap entries_;
};

// A map of maps, which holds its entries.
class NestedMap final : public SparseMap {
 public:
  NestedMap(MapSpec given, const Shared& shared) : SparseMap(std::move(given)), shared_(shared) {}

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override;
  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key key) noexcept override;
  int read(Key key, std::uint8_t* value) noexcept override;
  std::uint64_t most_bytes() const override;
  bool reset() override;

 private:
  Bytes copy_of(Key key) const { return to_bytes({key, spec().key_bytes}); }

  const Shared& shared_;
  std::mutex mutex_;
  std::map<Bytes, std::shared_ptr<UserMap>> held_;  // By key. The entries have their references.
};

// A device, CPU or socket map. Nothing is sent anywhere, so any number is a valid target.
class RedirectMap final : public SparseMap {
 public:
  using SparseMap::SparseMap;

  std::uint64_t find(Key key, std::uint32_t cpu) noexcept override {
    return entries().find(key, cpu);
  }
  int store(Key key, const std::uint8_t* value, std::uint64_t flags,
            std::uint32_t cpu) noexcept override;
  int remove(Key key) noexcept override;
  const vm::Region* values() const override { return entries().values(); }
};

}  // namespace skep::ukernel
