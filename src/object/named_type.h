#pragma once

#include <string_view>

#include "object/object.h"

namespace skep {

// The type that a user names, with or without "struct".
btf::Type find_named_type(const Object& object, std::string_view name);

}  // namespace skep
