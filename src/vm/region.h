#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "vm/run_state.h"

namespace skep::vm {

// Equally spaced pieces of memory, such as a map's values. An access must stay within one piece.
struct Region {
  std::uint64_t begin = 0;
  std::uint64_t stride = 0;
  std::uint64_t piece_bytes = 0;
  std::uint64_t count = 0;
  bool readable = true;
  bool writable = true;
  std::string_view map_name;
  std::uint64_t revocations_before = 0;  // The registry's count, when this was added.

  bool spans(std::uint64_t address) const { return address - begin < stride * count; }
  bool allows(Access access) const { return access == Access::kRead ? readable : writable; }

  // The last piece that starts at or before an address that the region spans.
  Window piece_at(std::uint64_t address) const {
    const std::uint64_t offset = address - begin;
    const std::uint64_t start =
        address - (std::has_single_bit(stride) ? offset & (stride - 1) : offset % stride);
    return {start, start + piece_bytes};
  }
};

}  // namespace skep::vm
