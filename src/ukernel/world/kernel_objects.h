#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/pinned.h"
#include "btf/bits.h"
#include "btf/members.h"
#include "link/target.h"

namespace skep::ukernel {

class World;

// A place in the kernel's memory, and its type. Kernels differ, so a member may be absent: it then
// reads as 0, and writing to it does nothing. Programs can overwrite any of this memory, so nothing
// that is read from it is trusted.
class KernelObject {
 public:
  KernelObject() = default;
  KernelObject(World& world, std::uint64_t address, std::optional<btf::Type> type)
      : world_(&world), address_(address), type_(type) {}

  explicit operator bool() const { return address_ != 0; }
  std::uint64_t address() const { return address_; }
  const std::optional<btf::Type>& type() const { return type_; }

  // A path such as "nsproxy.mnt_ns.ns.inum" or "numbers.0.nr" goes through pointers too. Where one
  // is null, the first gives nothing, and the second points it to a new, zeroed object.
  KernelObject find(std::string_view path) const { return walk(path, false); }
  KernelObject operator[](std::string_view path) const { return walk(path, true); }

  // What this points to, in the same two ways.
  KernelObject target(bool makes = false) const;

  std::uint64_t get() const;
  void set(std::uint64_t value) const;

  // Of its type's size.
  MutableByteView bytes() const;

  // Into a char array, or a new string for a pointer.
  void set_text(std::string_view text) const;
  std::string text() const;

 private:
  KernelObject walk(std::string_view path, bool makes) const;
  KernelObject step(std::string_view name) const;

  World* world_ = nullptr;
  std::uint64_t address_ = 0;
  std::optional<btf::Type> type_;
  std::optional<btf::BitField> field_;
};

// The kernel's types, and its heap.
class KernelObjects : Pinned {
 public:
  explicit KernelObjects(World& world) : world_(world) {}

  // The kernel that programs were relocated for. What it lacks is taken as the objects declare it.
  void use_kernel(std::unique_ptr<Target> target) { target_ = std::move(target); }
  std::unique_ptr<Target> share_kernel() const {
    return target_ == nullptr ? std::make_unique<Target>(TargetFiles{}) : target_->share();
  }
  void use_own_types(std::shared_ptr<const btf::Btf> types);

  // The second looks only in the kernel.
  std::optional<btf::Type> find_type(std::string_view name);
  std::optional<btf::Type> find_in_kernel(btf::Kind kind, std::string_view name);
  std::optional<btf::Type> find_by_id(std::uint32_t id);
  std::optional<btf::FoundMember> find_member(btf::Type composite, std::string_view name);

  // All are zeroed, and refuse once the heap is full.
  std::uint64_t allocate(std::uint64_t bytes);
  KernelObject make(btf::Type type);
  KernelObject make(std::string_view struct_name);
  std::uint64_t make_copy(ByteView bytes);
  std::uint64_t make_string(std::string_view text);

  // Only for what allocate() gave, with the same size.
  void free(std::uint64_t address, std::uint64_t bytes);

  KernelObject view(std::uint64_t address, std::string_view struct_name) {
    return {world_, address, find_type(struct_name)};
  }

  // Empty unless all of them are there.
  MutableByteView bytes_at(std::uint64_t address, std::uint64_t bytes) const;
  std::string string_at(std::uint64_t address) const;

  void reset() { spare_.clear(); }

 private:
  template <typename T>
  using ByName = std::map<std::string, T, std::less<>>;

  World& world_;
  std::unique_ptr<Target> target_;
  std::shared_ptr<const btf::Btf> own_types_;
  ByName<std::optional<btf::Type>> types_;
  std::map<const std::uint32_t*, ByName<std::optional<btf::FoundMember>>> members_;
  std::map<std::uint64_t, std::vector<std::uint64_t>> spare_;  // By size.
};

}  // namespace skep::ukernel
