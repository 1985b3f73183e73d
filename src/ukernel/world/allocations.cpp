#include "ukernel/world/allocations.h"

#include "base/error.h"
#include "ukernel/world/world.h"

namespace skep::ukernel {

std::uint64_t Allocations::make(Allocation allocation) {
  release_orphans();
  try {
    allocation.address = world_.objects.allocate(allocation.bytes);
  } catch (const Error&) {
    return 0;
  }
  const std::uint64_t address = allocation.address;
  live_[address] = std::move(allocation);
  return address;
}

Allocation* Allocations::find(std::uint64_t address) {
  auto above = live_.upper_bound(address);
  if (above == live_.begin()) return nullptr;
  Allocation& found = (--above)->second;
  return address - found.address < found.bytes ? &found : nullptr;
}

// Objects can own each other in a chain of any length, so this does not recurse.
void Allocations::release(std::uint64_t address) {
  releasing_.push_back(address);
  if (std::exchange(is_releasing_, true)) return;
  while (!releasing_.empty()) {
    Allocation* found = find(releasing_.back());
    releasing_.pop_back();
    if (found == nullptr || --found->references != 0) continue;
    const Allocation dead = std::move(live_.extract(found->address).mapped());
    const MutableByteView bytes = world_.objects.bytes_at(dead.address, dead.bytes);
    for (const OwnedField& field : dead.fields) {
      if (field.owns) releasing_.push_back(read_unaligned<std::uint64_t>(&bytes[field.offset]));
    }
    if (dead.on_free) dead.on_free(dead.address);
    world_.objects.free(dead.address, dead.bytes);
  }
  is_releasing_ = false;
}

void Allocations::release_orphans() {
  for (const std::uint64_t address : world_.orphans->take()) release(address);
}

}  // namespace skep::ukernel
