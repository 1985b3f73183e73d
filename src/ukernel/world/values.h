#pragma once

#include <cstdint>
#include <optional>

#include "base/json.h"
#include "ukernel/world/kernel_objects.h"

// Kernel objects from JSON. docs/world.md has the spellings.
namespace skep::ukernel {

// Changes only what `value` names, and makes whatever its pointers need to point to.
void fill(World& world, const KernelObject& object, const Json& value);

// What a pointer to this type is to hold. `old` is what it points to now.
std::uint64_t make_pointer(World& world, const Json& value, std::optional<btf::Type> pointee,
                           std::uint64_t old = 0);

// A register's worth: a number, or the address of something new. Without a type, text is put in the
// user's memory if `is_users`.
std::uint64_t make_word(World& world, const Json& value, std::optional<btf::Type> type,
                        bool is_users = false);

// What a process would have for it: text, a list of strings as argv is, or a typed value.
Bytes encode_for_user(World& world, const Json& value, std::optional<btf::Type> type);

}  // namespace skep::ukernel
