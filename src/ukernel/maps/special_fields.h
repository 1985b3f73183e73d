#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "btf/btf.h"

namespace skep::ukernel {

// A part of a value that the kernel manages, and that no update or lookup copies.
struct OwnedField {
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
  bool owns = false;  // Its first word is null, or a reference to an Allocation.
  bool is_kptr = false;
  bool is_timer = false;  // Or any other callback for later.
};

// In order, and only those that lie apart and within `bytes`.
std::vector<OwnedField> find_owned_fields(std::optional<btf::Type> type, std::uint64_t bytes);

}  // namespace skep::ukernel
