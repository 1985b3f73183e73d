#pragma once

#include <atomic>
#include <cstdint>

#include "base/bytes.h"
#include "base/mapping.h"
#include "base/pinned.h"

namespace skep::vm {

// No address of ours is this high, on x86-64 or arm64.
constexpr bool is_kernel_address(std::uint64_t address) { return address >= 0xffff'8000'0000'0000; }

// A run of the kernel's addresses, which are the same on every run and look like Linux's. All that
// is in use can be read and written, as in Linux's direct map, and none of it is ever unmapped. So
// any thread may look an address up without a lock, and no stale pointer can harm the host.
class KernelArea : Pinned {
 public:
  KernelArea(std::uint64_t base, std::uint64_t most_bytes) : base_(base), most_bytes_(most_bytes) {}

  // From an address to the end of what is in use; empty if that is not.
  MutableByteView from(std::uint64_t address) const noexcept {
    const std::uint64_t offset = address - base_;
    const std::uint64_t readable = readable_bytes_.load(std::memory_order_acquire);
    return offset < readable ? MutableByteView(memory_.data() + offset, readable - offset)
                             : MutableByteView();
  }

  // The reverse. For a byte that is not ours, it is an address that is not in use.
  std::uint64_t address_at(const std::uint8_t* byte) const noexcept {
    const std::uint64_t offset = address_of(byte) - address_of(from(base_).data());
    return offset < most_bytes_ ? base_ + offset : 0;
  }

  // These two are for one thread at a time. The first returns 0 if there is no more room.
  std::uint64_t extend(std::uint64_t bytes);
  void clear(bool keeps_addresses);

 private:
  std::uint64_t base_;
  std::uint64_t most_bytes_;
  Mapping memory_;
  std::uint64_t used_bytes_ = 0;
  std::atomic<std::uint64_t> readable_bytes_ = 0;
};

struct KernelMemory {
  explicit KernelMemory(std::uint64_t most_bytes)
      : heap(0xffff'8881'0000'0000, most_bytes), variables(0xffff'ffff'8400'0000, most_bytes) {}

  MutableByteView from(std::uint64_t address) const noexcept {
    const MutableByteView found = heap.from(address);
    return found.empty() ? variables.from(address) : found;
  }

  KernelArea heap;
  KernelArea variables;  // Loaded programs hold their addresses.
};

}  // namespace skep::vm
