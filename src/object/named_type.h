#pragma once

#include <string_view>

#include "object/object.h"

namespace skep {

// The type that a user names, with or without "struct". It comes from BTF, or else from DWARF.
btf::Type find_named_type(const Object& object, std::string_view name);

}  // namespace skep
