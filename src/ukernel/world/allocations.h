#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "ukernel/maps/special_fields.h"

namespace skep::ukernel {

class World;

struct Allocation {
  std::uint64_t bytes = 0;
  std::uint64_t cpu_stride = 0;  // If it has a copy for each CPU.
  std::vector<OwnedField> fields;
  std::function<void(std::uint64_t address)> on_free;
  std::uint64_t references = 1;
  std::uint64_t address = 0;
};

// The kernel's objects that programs make, and that go with their last reference. A timer, a list
// or a tree is one too, whose address lies in the field that programs see.
class Allocations {
 public:
  explicit Allocations(World& world) : world_(world) {}

  // 0 if the kernel's memory is full.
  std::uint64_t make(Allocation allocation);

  // The one that an address lies in. Null for any other object, since those are never freed.
  Allocation* find(std::uint64_t address);

  void release(std::uint64_t address);
  void release_orphans();

 private:
  World& world_;
  std::map<std::uint64_t, Allocation> live_;
  std::vector<std::uint64_t> releasing_;
  bool is_releasing_ = false;
};

}  // namespace skep::ukernel
