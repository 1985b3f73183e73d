#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "link/target.h"
#include "object/object.h"

namespace skep {

// A variable in ".struct_ops" or ".struct_ops.link", as the value of the map that registers it.
struct StructOpsPlan {
  struct Operation {
    std::string member;
    std::uint32_t offset = 0;    // In `value`, of the eight bytes that take the program's handle.
    std::uint32_t function = 0;  // In the object.
  };

  std::string name;
  std::string table;   // The kernel's struct, such as "sched_ext_ops".
  std::string module;  // That has it; empty for the kernel itself.
  TypeId value_type{};
  Bytes value;
  std::vector<Operation> operations;
};

bool is_struct_ops(const Object& object, const Variable& variable);

// `contents` are those of the variable's section, and may be empty for zeroes.
StructOpsPlan plan_struct_ops(const Object& object, const Variable& variable, ByteView contents,
                              Target& target);

}  // namespace skep
