#pragma once

#include <optional>
#include <string>
#include <vector>

#include "btf/bits.h"
#include "btf/btf.h"

namespace skep::btf {

// A member or element of a value, at any depth, or the value itself.
struct Part {
  std::string path;  // Such as ".flows[3].port".
  Type type;
  std::uint64_t offset = 0;          // For a bitfield, that of its struct.
  std::optional<BitField> bitfield;  // From `offset`.

  // The bytes from `offset` to its end.
  std::size_t extent() const;
};

// The largest parts that lie in a range of bytes, and the smallest that lie across its ends. Text
// and addresses are not taken apart, and of a union only the member that fits best is.
std::vector<Part> find_parts(Type whole, std::uint64_t offset, std::uint64_t bytes);

}  // namespace skep::btf
