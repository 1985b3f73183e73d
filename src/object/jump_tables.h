#pragma once

#include <cstdint>
#include <vector>

#include "object/object.h"

// The tables of labels that a compiler makes of a `switch`, for an indirect jump (gotox). In a
// file, an entry is an offset in the code's section. In an Object, it is one in the table's
// function.
namespace skep {

inline constexpr std::string_view kJumpTablesSection = ".jumptables";

struct JumpTable {
  std::uint32_t function = 0;  // The first that refers to it.
  std::uint32_t section = 0;
  std::uint32_t offset = 0;
  std::uint32_t size_bytes = 0;
  bool is_big_endian = false;
};

std::vector<JumpTable> find_jump_tables(const Object& object);

// Adds to each entry. `section` is the bytes of the table's whole section.
void move_jump_table(const JumpTable& table, MutableByteView section, std::uint64_t distance);

}  // namespace skep
